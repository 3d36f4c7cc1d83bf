"""Vector environments, and single ones on threads, give exactly the steps that a loop gives."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch

from pronk.envs.making import make_envs
from pronk.errors import InputError
from tests.support.brought import Waits
from tests.support.pipeline import Pipeline, make_config

BROUGHT = "tests.support.brought:"
FORMS = {
    "single": {"id": f"{BROUGHT}Counter"},
    "threads": {"id": f"{BROUGHT}Counter", "concurrent": True},
    "own": {"id": f"{BROUGHT}OwnCounters"},
    **{
        mode: {"id": f"{BROUGHT}counters", "kwargs": {"mode": mode}}
        for mode in ("NextStep", "SameStep", "Disabled")
    },
}


def transitions(pipeline, batches):
    """Returns each copy's valid steps, after checking each against the rules of a chunk."""
    found = {copy: [] for copy in range(4)}
    for _ in range(batches):
        batch = pipeline.next_batch()
        seen = batch.observations["observation"]
        for t, column in batch.valid.nonzero().tolist():
            copy, episode, step = seen[t, column].tolist()
            is_last = step + 1 == 2 + 3 * copy
            assert batch.rewards[t, column] == step + 1
            assert batch.terminated[t, column] == (is_last and copy * episode % 2 == 1)
            if not batch.terminated[t, column]:
                assert seen[t + 1, column].tolist() == [copy, episode, step + 1]
                assert not batch.reset[t, column]
                goes_on = not (is_last or batch.truncated[t, column])
                assert t + 1 == len(batch.valid) or batch.valid[t + 1, column] == goes_on
                assert (
                    is_last == batch.truncated[t, column] or not batch.valid[t + 1 :, column].any()
                )
            assert t == 0 or batch.reset[t - 1, column] == (step == 0)
            found[column].append((episode, step))
    return found


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("form", FORMS)
def test_every_step_arrives_once_with_its_true_next_observation(form, steps):
    pipeline = Pipeline(make_config(steps=steps, env=FORMS[form] | {"metrics": ["stats.step"]}))
    for copy, found in transitions(pipeline, 70 // steps).items():
        assert len(found) > 25
        assert found == [divmod(i, 2 + 3 * copy) for i in range(len(found))]
    assert set(pipeline.lengths) == {2, 5, 8, 11}
    assert pipeline.returns == [n * (n + 1) / 2 for n in pipeline.lengths]
    assert pipeline.info == pipeline.lengths


@pytest.mark.parametrize("core", ["lstm", "gtrxl"])
def test_with_same_step_resets_the_learner_sees_what_the_actor_saw(core):
    connectors = {"observations": ["frame_stack", "previous_reward", "previous_action"]}
    config = make_config(
        steps=7, env=FORMS["SameStep"], model={"core": core}, connectors=connectors
    )
    pipeline = Pipeline(config)
    torch.nn.init.normal_(pipeline.network.policy_head.output.weight)
    for _ in range(6):
        batch = pipeline.next_batch()
        found = pipeline.network.unroll(batch).policy.log_prob(batch.actions)
        torch.testing.assert_close(
            found[batch.valid], batch.log_probs[batch.valid], atol=1e-4, rtol=0
        )
        stacks, cut = batch.observations["observation"], batch.truncated & ~batch.terminated
        torch.testing.assert_close(stacks[1:, :, -2][cut], stacks[:-1, :, -1][cut])
        assert batch.observations["previous_reward"][1:][cut].equal(batch.rewards[cut])


@pytest.mark.parametrize("name", ["impala", "ppo", "dqn"])
def test_an_async_vector_environment_trains(name):
    algo = {"name": name, "minibatch_steps": 32} | {"dqn": {"replay_start_steps": 64}}.get(name, {})
    pipeline = Pipeline(make_config(f"{BROUGHT}cartpoles", algo=algo))
    with closing(pipeline.envs):
        assert pipeline.train(30).stats.updates
    assert max(pipeline.lengths) == 30


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": f"{BROUGHT}OwnCounters", "kwargs": {"gives_finals": False}}, "final_obs"),
        ({"id": f"{BROUGHT}OwnCounters", "kwargs": {"num_envs": 3}}, "actors.envs_per_actor"),
        ({"id": "envpool:CartPole-v9"}, "EnvPool has no .* did you mean"),
        ({"id": "envpool:CartPole-v1", "kwargs": {"batch_size": 2}}, "batch_size"),
    ],
)
def test_what_cannot_be_exact_is_refused(env, message):
    with pytest.raises(InputError, match=message):
        Pipeline(make_config(env=env)).next_batch()


@pytest.mark.parametrize(
    "env",
    [
        {"id": "envpool:CartPole-v1"},
        {"id": "envpool:make_gymnasium", "kwargs": {"task_id": "CartPole-v1"}},
        {"id": "envpool:CartPole-v1", "wrappers": ["gymnasium.wrappers.vector:ClipReward"]},
    ],
)
def test_envpool_gives_true_final_observations_and_follows_the_seeds(env):
    env = env | {"kwargs": {**env.get("kwargs", {}), "max_episode_steps": 5}}
    if "wrappers" in env:
        env["wrappers"] = [{"name": env["wrappers"][0], "max_reward": 2.0}]
    config = make_config(steps=12, env=env)
    same, again, other = (Pipeline(config, seed=seed).next_batch() for seed in (0, 0, 1))
    seen = same.observations["observation"]
    assert seen.equal(again.observations["observation"])
    assert len({*seen[0, :, 0].tolist(), *other.observations["observation"][0, :, 0].tolist()}) == 8
    assert same.truncated[4].all()
    assert not same.valid[5].any()
    model = gymnasium.make("CartPole-v1").unwrapped
    model.state = seen[4, 0].numpy()
    assert model.step(same.actions["action"][4, 0].item())[0] == pytest.approx(seen[5, 0], abs=1e-5)


def waiting_pipeline(monkeypatch, **env):
    monkeypatch.setattr(Waits, "most_running", 0)
    config = make_config(env={"id": f"{BROUGHT}Waits", **env})
    return Pipeline(config, envs=make_envs(config.env, 4, may_restart=True))


def test_environments_that_wait_move_to_their_own_threads(monkeypatch, caplog):
    pipeline = waiting_pipeline(monkeypatch)
    with closing(pipeline.envs):
        for copy, found in transitions(pipeline, 4).items():
            assert found == [divmod(i, 2 + 3 * copy) for i in range(len(found))]
    assert Waits.most_running > 1
    assert pipeline.returns == [n * (n + 1) / 2 for n in pipeline.lengths]
    assert "env.concurrent=false" in caplog.text
    assert "close" not in caplog.text


@pytest.mark.parametrize("env", [{"concurrent": False}, {"kwargs": {"uses_signals": True}}])
def test_environments_that_must_not_use_threads_step_in_turn(monkeypatch, env):
    pipeline = waiting_pipeline(monkeypatch, **env)
    assert len(transitions(pipeline, 2)[3]) > 10
    assert Waits.most_running == 1


def test_environments_that_compute_stay_in_the_loop():
    config = make_config("Acrobot-v1")
    pipeline = Pipeline(config, envs=make_envs(config.env, 4, may_restart=True)).train(2)
    assert not pipeline.envs.is_concurrent
    assert np.isfinite(pipeline.stats.updates[0]["loss"])
