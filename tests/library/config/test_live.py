"""Settings that change during a run, and the curriculum."""

import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from pronk.config.live import changed_live, redone, still_in_force
from pronk.data.chunk import Episodes
from pronk.envs.attributes import Attributes
from pronk.envs.making import make_envs
from pronk.errors import InputError
from pronk.runs.progress import Progress
from pronk_learner.state.progress import RunProgress
from tests.support.pipeline import Pipeline, make_config
from tests.support.steered import Levels, name_of

LEVELS = name_of("Levels")


def in_sync(num_envs):
    return SyncVectorEnv([Levels] * num_envs)


def in_processes(num_envs):
    return AsyncVectorEnv([Levels] * num_envs)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"algo.gamma": 0.9}, "algo.gamma can't change during a run; these can: algo.lr"),
        ({"algo.lr": -1}, "algo.lr should be a number from 0"),
        ({"stop.steps": "soon"}, "stop.steps"),
        ({"env.attributes.level": [float("inf")]}, "env.attributes should have only finite"),
    ],
)
def test_a_bad_change_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        changed_live(make_config(), settings)


def test_changes_outlast_the_first_settings_but_not_new_ones():
    first = make_config(LEVELS, algo={"lr": 0.1})
    progress = RunProgress(first, Progress())
    for rate in (0.2, 0.3):
        progress.change({"algo.lr": rate, "env.attributes.level": {"depth": rate}})
    changes = progress.snapshot().changes
    assert redone(first, changes) == progress.config
    other = make_config(LEVELS, algo={"lr": 0.5})
    resumed = redone(other, changes)
    assert (resumed.algo.lr, resumed.env.attributes) == (0.5, {"level": {"depth": 0.3}})
    assert [*still_in_force(changes, other)] == ["env.attributes.level"]


def test_episodes_that_began_before_a_change_stay_out_of_the_window():
    config = make_config(LEVELS, steps=15, envs=2)
    attributes, progress = Attributes(config.env), RunProgress(config, Progress())
    rollout = Pipeline(config, envs=make_envs(config.env, 2, attributes=attributes)).rollout
    _, in_flight = rollout.next_chunk()
    progress.change({"env.attributes.level": 3})
    attributes.update(progress.settings.attributes_json)
    rollout.revise(progress.settings.revision)
    for episodes in (in_flight, rollout.next_chunk()[1]):
        progress.record_chunk(1, 30, episodes, 0)
    assert (progress.snapshot().episodes, progress.snapshot().recent_returns) == (6, [30, 30])


def test_a_new_rate_reaches_the_optimizer():
    pipeline = Pipeline(make_config()).train(6)
    before = pipeline.trainer.weights()["policy_head.output.weight"]
    pipeline.trainer.follow_schedules('{"lr": 0}')
    after = pipeline.train(2).trainer.weights()["policy_head.output.weight"]
    assert before.equal(after)
    assert pipeline.stats.updates[0]["lr"] == 0


def test_stages_begin_in_order_and_the_goal_counts_only_in_the_last():
    stages = [
        {"return_mean": 5, "attributes": {"level": 2}},
        {"return_mean": 5, "attributes": {"level": 3}},
        {"steps": 60, "attributes": {"level": 4}},
    ]
    stop = {"return_mean": 5, "check_episodes": 0}
    config = make_config(env={"curriculum": stages}, metrics={"return_window": 2}, stop=stop)
    progress, levels = RunProgress(config, Progress()), []
    while not progress.stopped_by:
        progress.record_chunk(
            1, 10, Episodes([9.0], [10], 9.0, revision=progress.settings.revision), 0
        )
        levels.append(progress.config.env.attributes.get("level"))
    assert levels == [None, 2, 2, 3, 3, 4, 4, 4]
    assert RunProgress(progress.config, progress.snapshot()).settings.next_stage is None


@pytest.mark.parametrize(
    ("env", "second_return"),
    [
        ({"id": LEVELS}, 20),
        ({"id": LEVELS, "concurrent": True}, 20),
        ({"id": LEVELS, "wrappers": ["gymnasium.wrappers:OrderEnforcing"]}, 20),
        ({"id": f"{__name__}:in_sync"}, 20),
        ({"id": f"{__name__}:in_processes"}, 4 * 2 + 6 * 5),
    ],
)
def test_an_attribute_changes_at_the_next_reset_wherever_that_can_be_seen(env, second_return):
    config = make_config(env=env | {"attributes": {"level": 2}}).env
    attributes, rewards = Attributes(config), []
    envs = make_envs(config, 2, attributes=attributes)
    envs.reset(np.arange(2))
    while len(rewards) < 30:
        if len(rewards) == 14:
            attributes.update('{"level": 5}')
        step = envs.step({"action": np.zeros(2, np.int64)})
        rewards += step.rewards[1:][step.valid[1:]].tolist()
    envs.close()
    assert np.reshape(rewards, (3, 10)).sum(1).tolist() == [20, second_return, 50]


def test_an_unknown_attribute_of_any_stage_is_refused_at_the_start():
    config = make_config(LEVELS, env={"curriculum": [{"steps": 9, "attributes": {"levle": 2}}]})
    with pytest.raises(
        InputError, match="no attribute 'levle' that can be set; did you mean 'level'"
    ):
        make_envs(config.env, 1)


def test_a_property_without_a_setter_is_refused():
    with pytest.raises(InputError, match="no attribute 'unwrapped' that can be set"):
        make_envs(make_config(LEVELS, env={"attributes": {"unwrapped": 1}}).env, 1)
