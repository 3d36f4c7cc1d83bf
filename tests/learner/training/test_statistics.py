"""Outliers and tiny rewards, through a real rollout and trainer with the defaults' filters."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pronk.config.loading import parse_config
from pronk.connectors.batches import BatchPipeline
from pronk.data.chunk import Episodes
from pronk.runs.progress import Progress
from pronk_learner.state.window import ReturnsWindow
from tests.support.pipeline import Pipeline, make_config

COIN = "tests.support.glitches:Coin"
DQN = {"name": "dqn", "replay_start_steps": 256, "minibatch_steps": 64, "replay_ratio": 1}
DQN |= {"epsilon": [[0, 1], [4000, 0.02]], "target_every_updates": 20, "gamma": 0.5, "lr": 3e-3}
RECIPES = {
    "discrete": ("discrete", {"lr": 3e-3}),
    "pixels": ("pixels", {"lr": 3e-3}),
    "no preset": (None, {"lr": 3e-3}),
    "dqn": (None, DQN),
}


def trained(recipe, batches, **kwargs):
    """The share of right calls at the end, and the warnings. A batch is one chunk of 256 steps."""
    preset, algo = RECIPES[recipe]
    algo = {**algo, "unroll_steps": 16, "batch_steps": 256}
    overrides = {"env": {"id": COIN, "kwargs": kwargs}, "algo": algo, "actors.envs_per_actor": 16}
    pipeline = Pipeline(parse_config(f"preset: {preset or 'null'}", "test", overrides))
    warnings = [text for _ in range(batches) for text in pipeline.train(1).stats.warnings]
    return np.mean(pipeline.returns[-100:]) / 8 / kwargs.get("prize", 1), warnings


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("prize", [1e-30, 6e-3, 1e9])
def test_rewards_of_any_scale_are_learned(recipe, prize):
    share, warnings = trained(recipe, 80, prize=prize)
    assert (share > 0.85, warnings) == (True, [])


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(("at", "reward"), [(3, -1e9), (100, 1e30)])
def test_one_absurd_reward_is_named_and_does_no_harm(recipe, at, reward):
    share, (warning,) = trained(recipe, 80, at=at, reward=reward)
    assert share > 0.85
    assert warning.startswith("outliers in the rewards: 1 so far")


@pytest.mark.parametrize("recipe", ["discrete", "dqn"])
def test_an_absurd_reward_that_recurs_now_and_then_does_no_harm(recipe):
    share, (warning,) = trained(recipe, 100, at=list(range(20, 1600, 200)), reward=-1e9)
    assert (share > 0.85, warning[:23]) == (True, "outliers in the rewards")


def test_an_outlier_that_is_the_first_reward_is_named_and_never_replayed():
    pipeline = Pipeline(make_config(COIN, algo={**DQN, "replay_start_steps": 1}))
    trainer, batch = pipeline.trainer, pipeline.next_batch()
    first = batch._replace(
        rewards=torch.zeros_like(batch.rewards).index_fill(1, torch.tensor(0), -1e9)
    )
    assert trainer.train(first, 0, 0).outliers == 0
    later = [trainer.train(batch, n, 0) for n in range(1, 9)]
    assert sum(stats.outliers for stats in later) == 1
    assert max(update["loss"] for stats in later for update in stats.updates) < 10


def test_rewards_too_small_for_float32_are_named(caplog):
    Pipeline(make_config(COIN, env={"kwargs": {"prize": 1e-50}})).train(2)
    assert [text[:36] for text in caplog.messages] == ["a reward of 1e-50 is zero in float32"]


@pytest.mark.parametrize("at", [3, 100])
def test_one_absurd_reading_is_named_and_does_no_harm(at):
    share, (warning,) = trained("discrete", 80, at=at, reading=1e7)
    assert share > 0.85
    assert warning.startswith("outliers in the observations: 2 so far")


@pytest.mark.parametrize("connectors", [[], ["scale_rewards"]])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_rewards_follows_a_lasting_change(connectors, factor):
    pipeline = Pipeline(make_config(COIN, 16, 16, connectors={"batch": connectors}))
    scale, batch = BatchPipeline(pipeline.config, pipeline.spaces), pipeline.next_batch()
    before = [scale(batch).rewards.max().item() for _ in range(20)][-1]
    changed = batch._replace(rewards=batch.rewards * factor)
    after = [scale(changed).rewards.max().item() for _ in range(130)][-1]
    assert 0.9 * before < after < 10.1 * before


def test_a_large_reward_that_recurs_is_real_and_reaches_the_loss_whole():
    pipeline = Pipeline(make_config(COIN, 16, 16, connectors={"batch": ["scale_rewards"]}))
    scale, plain, unit = (
        BatchPipeline(pipeline.config, pipeline.spaces),
        pipeline.next_batch(),
        torch.ones(()),
    )
    goal, units = plain._replace(rewards=plain.rewards.clone()), []
    goal.rewards[7, 0] = 1e4
    for batch in ([plain] * 9 + [goal]) * 4:
        scaled = scale(batch).rewards
        scale.write_reward_unit(unit)
        assert_close(scaled * unit, batch.rewards)
        units.append(unit.item())
    assert max(units[:-1]) < 2 < 50 < units[-1]


@pytest.mark.parametrize("name", ["impala", "appo", "ppo", "a3c"])
def test_with_normalised_values_the_policy_gradient_ignores_the_rewards_scale(name):
    algo = {"name": name, "normalize_advantages": False, "minibatch_steps": 32, "epochs": 1}
    losses = []
    for scale in (1, 500):
        config = make_config(COIN, algo=algo, model={"normalize_values": True})
        batch = (pipeline := Pipeline(config)).next_batch()
        pipeline.trainer.algorithm.network.value_scale.deviation.fill_(scale)
        outcome = pipeline.trainer.train(batch._replace(rewards=batch.rewards * scale), 0, 0)
        losses.append([outcome.updates[0][key] for key in ("policy_loss", "grad_norm")])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


def test_each_member_of_a_chain_of_connectors_observes_and_gives_its_unit():
    config = make_config(COIN, connectors={"batch": ["tests.support.glitches:halve_twice"]})
    trainer = Pipeline(config).train(3).trainer
    steps = [x for name, x in trainer.training_state().items() if name.endswith(".steps")]
    assert (steps, trainer.weights()["reward_unit"]) == ([96, 96], 4)


def test_one_enormous_return_is_no_success_but_a_common_one_is():
    window = ReturnsWindow(100, make_config().env, Progress())
    window.add(1, Episodes([4.0] * 99 + [1e9], [8] * 100, latest_return_mean=1e8))
    assert window.score == 4
    window.add(1, Episodes([1e9] * 4, [8] * 4, latest_return_mean=1e8))
    assert window.score == pytest.approx(5e7)
