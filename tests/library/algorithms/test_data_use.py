"""How each algorithm uses its batches, and what it keeps between them."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from torch.testing import assert_close

from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config, pipeline_on, toy

FILTERS = {"normalize_observations": True, "normalize_values": True}
CONNECTORS = {"observations": ["frame_stack", "previous_action"], "batch": ["scale_rewards"]}
OBSERVATION = Dict(
    a=Box(0, 255, (24, 24, 1), np.uint8), b=Discrete(3), c=Box(0, 9, (2,), np.uint16)
)
MIXED = Dict(a=Box(-1, 1, (2,)), b=MultiDiscrete([2, 3]), c=MultiBinary(2))


def started(name, core="none", **algo):
    """With every kind of space, connector and filter that it takes."""
    algo = {"name": name, "minibatch_steps": 6, **algo}
    algo |= {"replay_start_steps": 1, "replay_steps": 100} if name == "dqn" else {}
    model = {**FILTERS, "core": core, "core_size": 8, "layers": [8], "shared": False}
    action = Discrete(3, start=1) if name == "dqn" else MIXED
    return pipeline_on(OBSERVATION, action, algo=algo, model=model, connectors=CONNECTORS)


@pytest.mark.parametrize(
    ("name", "core"),
    [
        ("dqn", "none"),
        *((n, c) for n in ("appo", "ppo", "a3c") for c in ("none", "lstm", "gru", "gtrxl")),
    ],
)
def test_it_trains_with_every_core_space_connector_and_filter(tmp_path, name, core):
    pipeline, envs = started(name, core)
    before = pipeline.trainer.weights()
    after = pipeline.train(2).trainer.weights()
    parameters = [key for key, _ in pipeline.network.named_parameters()]
    assert [key for key in parameters if torch.equal(before[key], after[key])] == []
    action, _ = pipeline.saved_policy(tmp_path).predict(envs[0].given[0])
    assert envs[0].action_space.contains(action)


@pytest.mark.parametrize("core", ["none", "lstm"])
def test_ppos_ratio_is_one_at_each_rounds_first_minibatch_with_filters_on(core):
    pipeline, _ = started("ppo", core, epochs=2, lr=1e-2, kl_weight=1)
    for _ in range(4):
        first, *_, last = pipeline.trainer.train(pipeline.next_batch(), 0, 0).updates
        assert (first["kl"], first["ratio_clipped"]) == (pytest.approx(0, abs=1e-6), 0)
        assert last["kl"] > 1e-5
        pipeline.network.load_state_dict(pipeline.trainer.weights())


@pytest.mark.parametrize(("target", "factor"), [(1e-9, 2), (1e3, 0.5), (None, 1)])
def test_ppos_kl_weight_follows_its_target(target, factor):
    pipeline, _ = started("ppo", epochs=2, kl_weight=0.25, kl_target=target)
    outcomes = [pipeline.train(1).stats for _ in range(3)]
    assert [x.updates[0]["kl_weight"] for x in outcomes] == [0.25 * factor**i for i in range(3)]


def test_appo_uses_each_batch_a_set_number_of_times_and_its_target_lags():
    pipeline, _ = started("appo", epochs=3, minibatch_steps=None, target_every_updates=4)
    batches, random = [pipeline.next_batch() for _ in range(6)], np.random.default_rng(0)
    used = [id(x) for batch in batches for x in pipeline.algorithm.minibatches(batch, 0, random)]
    assert [used.count(id(batch)) for batch in batches] == [3, 3, 3, 3, 2, 1]

    algorithm, caught_up = pipeline.trainer.algorithm, []
    for _ in range(6):  # 1, 3, 6, 9, 12 and 15 updates.
        pipeline.train(1)
        ours, targets = (
            x.policy_head.output.bias for x in (algorithm.network, algorithm.target.network)
        )
        caught_up.append(torch.equal(ours, targets))
    assert caught_up == [False, False, False, False, True, False]


@pytest.mark.parametrize(
    ("name", "algo"), [("ppo", {"kl_weight": 1, "epochs": 2}), ("appo", {"epochs": 1}), ("dqn", {})]
)
def test_a_resume_keeps_the_algorithms_own_state(tmp_path, name, algo):
    """Checkpoints hold neither APPO's recent batches nor DQN's replay buffer."""
    pipeline, _ = started(name, **algo)
    straight, checkpoints = pipeline.train(3).trainer, RunDirectory(tmp_path).checkpoints
    checkpoints.save(checkpoint_of(straight, pipeline.config), 1)
    resumed = Trainer(pipeline.config, pipeline.spaces, CPU, checkpoints.load())
    assert_close(resumed.algorithm.state_dict(), straight.algorithm.state_dict(), atol=0, rtol=0)
    assert resumed.algorithm.state_dict().keys() > {f"network.{key}" for key in resumed.weights()}
    if name != "dqn":  # Its replay starts empty.
        batch = pipeline.next_batch()
        straight.train(batch, 3, 54), resumed.train(batch, 3, 54)
        assert_close(resumed.weights(), straight.weights(), atol=0, rtol=0)


def test_dqn_waits_for_its_replay_and_then_keeps_to_its_ratio():
    algo = {"name": "dqn", "replay_start_steps": 96, "replay_ratio": 2.5, "minibatch_steps": 64}
    pipeline = Pipeline(make_config(toy("Counter"), env={"kwargs": {"length": 999}}, algo=algo))
    assert [len(pipeline.train(1).stats.updates) for _ in range(7)] == [0, 0, 1, 1, 1, 2, 1]


def test_dqns_environments_explore_by_their_own_epsilons_and_only_legally():
    algo = {"name": "dqn", "epsilon": 0.4, "epsilon_spread": 7}
    pipeline = Pipeline(make_config(toy("Masked"), 600, 8, algo=algo))
    batch = pipeline.next_batch()
    explored = batch.extras["action_value"] < batch.extras["best_value"]
    # With two legal actions, half of the random ones are the best anyway.
    epsilons = 0.4 ** (1 + 7 * ((8 + torch.arange(8)) * (1 + 5**0.5) / 2 % 1))
    counted = batch.valid & (batch.observations["observation"][:-1, :, 0] > 0)  # At 0, all tie.
    assert_close((explored & counted).sum(0) / counted.sum(0), epsilons / 2, atol=0.05, rtol=0)
    expected = torch.where(explored, epsilons / 2, 1 - epsilons / 2)
    assert_close(batch.log_probs.exp()[counted], expected[counted], atol=1e-4, rtol=0)
    assert not pipeline.trainer.train(batch, 0, 0).skipped


@pytest.mark.parametrize("model", [{}, {"normalize_values": True}])
@pytest.mark.parametrize("env", ["Constant", "Masked"])
def test_dqn_bootstraps_through_a_time_limit_in_the_rewards_units(tmp_path, env, model):
    algo = {"name": "dqn", "gamma": 0.8, "lr": 3e-3, "replay_start_steps": 1}
    algo |= {"target_every_updates": 8, "minibatch_steps": 64}
    config = make_config(toy(env), algo=algo, model=model, connectors={"batch": ["scale_rewards"]})
    policy = Pipeline(config).train(170).saved_policy(tmp_path)
    mask = {"action_mask": np.ones(6)} if env == "Masked" else {}
    assert policy.value([1.0], **mask) == pytest.approx(5, abs=0.7)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_id": "Pendulum-v1"}, "needs one Discrete, and not Box"),
        ({"model": {"core": "lstm"}}, "set model.core=none"),
        (
            {"env_id": "ALE/Pong-v5", "algo.replay_steps": 10**12},
            "needs 10.* GB, .*lower algo.replay_steps",
        ),
    ],
)
def test_dqn_refuses_at_the_start_what_it_cannot_do(settings, message):
    with pytest.raises(InputError, match=message):
        Pipeline(make_config(algo={"name": "dqn"}, **settings))


def test_ppo_clips_around_its_own_policy_when_a_batch_lags():
    pipeline, _ = started("ppo", epochs=4, lr=3e-2, max_lag=None)
    late = pipeline.next_batch()
    pipeline.train(4)
    first = pipeline.trainer.train(late, 4, 0).updates[0]
    assert first["kl"] > 0.05
    assert first["ratio_clipped"] == 0


def test_ppo_that_allows_lag_makes_the_same_updates_when_there_is_none():
    plain, lagging = (started("ppo", epochs=2, max_lag=lag)[0] for lag in (0, None))
    batch = plain.next_batch()
    for pipeline in (plain, lagging):
        pipeline.trainer.train(batch, 0, 0)
    assert_close(plain.trainer.weights(), lagging.trainer.weights(), atol=1e-4, rtol=1e-4)


def test_ppos_gradient_is_finite_for_an_action_that_its_old_policy_would_never_take():
    pipeline = Pipeline(make_config("Pendulum-v1", algo={"name": "ppo", "minibatch_steps": None}))
    algorithm = pipeline.trainer.algorithm
    batch = next(algorithm.minibatches(pipeline.next_batch(), 0, np.random.default_rng(0)))
    batch.extras["log_probs"][0, 0] = -200
    batch.extras["advantages"][0, 0] = 0
    algorithm.loss(batch, 0).total.backward()
    assert all(x.grad.isfinite().all() for x in algorithm.network.parameters())


def test_with_lag_ppos_penalty_draws_the_policy_towards_the_actors():
    def divergence(kl_weight):
        algo = {"name": "ppo", "minibatch_steps": None, "max_lag": None, "lr": 3e-3, "epochs": 40}
        algo |= {"kl_weight": kl_weight, "kl_target": None}
        pipeline = Pipeline(make_config("Pendulum-v1", 32, algo=algo))
        batch = pipeline.next_batch()
        with torch.no_grad():
            pipeline.trainer.algorithm.network.distribution.parts[0].log_std += 0.3
        updates = pipeline.trainer.train(batch, 0, 0).updates
        return updates[-1]["kl"] / updates[0]["kl"]

    assert divergence(30) < 0.7 < divergence(0)
