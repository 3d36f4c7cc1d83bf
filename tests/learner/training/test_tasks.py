import numpy as np
import pytest
import torch

import pronk
from pronk.config.loading import load_config
from pronk.config.policy_overrides import config_for_playing
from pronk.config.resuming import check_resumable
from pronk.data.chunk import Episodes
from pronk.errors import InputError
from pronk.runs.progress import Progress
from pronk_learner.state.window import ReturnsWindow
from tests.support.pipeline import Pipeline, make_config

CUE = "tests.support.brought:Cue"
TASKS = {
    "large": {"kwargs": {"side": 0, "scale": 1000}},
    "small": {"kwargs": {"side": 1, "scale": 1}},
}


@pytest.mark.parametrize(
    "algo",
    [
        {"name": "impala"},
        {"name": "impala", "normalize_advantages": False},
        {"name": "ppo", "minibatch_steps": 32, "epochs": 2, "value_clip": 1},
        {"name": "appo"},
        {"name": "dqn", "replay_start_steps": 256, "minibatch_steps": 64, "epsilon": 0.5},
    ],
    ids=str,
)
def test_tasks_whose_rewards_differ_a_thousandfold_are_both_learned(algo, tmp_path):
    config = make_config(CUE, steps=4, envs=16, env={"tasks": TASKS}, algo=algo | {"lr": 3e-3})
    policy = Pipeline(config).train(120).saved_policy(tmp_path)
    report = pronk.evaluate(tmp_path, episodes=39, deterministic=True)
    assert (report["return_mean/large"], report["return_mean/small"]) == (1000, 1)
    assert (report.episodes, report.return_mean, report["success_rate/small"]) == (40, 500.5, 1)
    values = policy.value(np.eye(8, dtype=np.float32)[[0, 4]])
    assert np.diag(values) == pytest.approx([1000, 1], rel=0.3)


def test_a_tasks_value_statistics_move_alone_and_preserve_its_values():
    pipeline = Pipeline(make_config(CUE, env={"tasks": TASKS}))
    network, batch = pipeline.network, pipeline.next_batch()
    assert batch.tasks.tolist() == [0, 0, 1, 1]
    before = network.unroll(batch).values
    targets = torch.tensor([2.0, 6.0, 100.0, 100.0]).expand(8, 4)
    network.observe_targets(targets, batch._replace(valid=batch.valid & (batch.tasks == 0)))
    after = network.unroll(batch)
    assert network.value_scale.mean.tolist() == [4, 0]
    assert after.value_deviation.tolist() == [2, 2, 1, 1]
    torch.testing.assert_close(after.values, before, atol=1e-5, rtol=0)


def test_the_score_weighs_tasks_equally_however_short_their_episodes():
    env = make_config(CUE, env={"tasks": TASKS}).env
    window = ReturnsWindow(3, env, Progress())
    window.add(1, Episodes([10.0] * 9, [1] * 9, 10.0, tasks=[0] * 9))
    assert window.score is None
    window.add(1, Episodes([0.0] * 3 + [10.0] * 9, [1] * 12, 10.0, tasks=[1] * 3 + [0] * 9))
    assert window.score == 5
    resumed = ReturnsWindow(3, env, Progress(**window.saved_fields()))
    assert resumed.saved_fields() == window.saved_fields()


def test_tasks_are_named_from_a_list_and_the_id_may_be_left_out():
    tasks = ["Acrobot-v1", {"id": CUE, "kwargs": {"side": 1}}, {"name": "own", "id": CUE}]
    env = load_config("discrete", {"env.tasks": tasks}).env
    assert env.task_names == ["Acrobot-v1", "own", f"{CUE} side=1"]
    assert env.id == "Acrobot-v1"


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (["CartPole-v1", "Acrobot-v1"], r"CartPole-v1 differs from Acrobot-v1: .* shape \(4,\)"),
        (["ALE/Pong-v5", "ALE/Breakout-v5"], "full_action_space"),
        (["CartPole-v1"] * 2, "`name` of its own"),
        (dict.fromkeys("abcde", CUE), "envs_per_actor should be at least 5"),
    ],
)
def test_tasks_that_cannot_share_a_run_are_refused(tasks, message):
    with pytest.raises(InputError, match=message):
        Pipeline(make_config(env={"tasks": tasks}))


def test_a_resumed_run_keeps_its_set_of_tasks():
    with pytest.raises(InputError, match=r"env\.tasks is"):
        check_resumable(make_config(CUE, env={"tasks": TASKS}), make_config(CUE))


@pytest.mark.parametrize(
    ("overrides", "scales"),
    [
        ({}, {"large": 1000, "small": 1}),
        ({"env.id": CUE}, {"large": 1000, "small": 1}),
        ({"env.id": "moved:Cue"}, {"large": 1000, "small": 1}),
        ({"env.id": "other:Env"}, {"other:Env": None}),
        ({"env.kwargs.scale": 2}, {"large": 2, "small": 2}),
        ({"env.tasks.small.kwargs.scale": 2}, {"large": 1000, "small": 2}),
        ({"env.tasks": ["large"]}, {"large": 1000}),
        ({"env.tasks": {"new": {"kwargs": {"scale": 3}}}}, {"new": 3}),
    ],
)
def test_overrides_for_an_evaluation_reach_the_tasks(overrides, scales):
    saved = make_config(CUE, env={"tasks": TASKS}).model_dump(mode="json")
    tasks = config_for_playing(saved, overrides).env.each_task()
    assert {name: task.kwargs.get("scale") for name, task in tasks.items()} == scales
