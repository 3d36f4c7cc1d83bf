"""Constraints on the costs in `info`."""

import numpy as np
import pytest

from pronk.data.costs import COSTS
from pronk.errors import InputError
from tests.support.pipeline import Pipeline, make_config

THROTTLE = "tests.support.structured:Throttle"
SAC = {
    "algo.name": "sac",
    "algo.replay_start_steps": 256,
    "algo.replay_ratio": 8,
    "algo.gamma": 0.5,
}


def test_a_chunk_has_each_steps_cost_and_each_episodes_total_and_length():
    pipeline = Pipeline(
        make_config(THROTTLE, 7, 1, **{"constraints.fuel": 1, "env.kwargs.unit": 3})
    )
    batches = [pipeline.next_batch() for _ in range(4)]
    rewards = np.concatenate([x.rewards[x.valid] for x in batches])[:20]
    costs, totals, lengths = np.concatenate([x.extras[COSTS][x.valid] for x in batches])[:20].T
    assert costs.tolist() == (3 * rewards).tolist()
    assert totals[9::10].tolist() == [costs[:10].sum(), costs[10:].sum()] == pipeline.info[:2]
    assert lengths.tolist() == ([0] * 9 + [10]) * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "algorithm"),
    [
        (1e-4, {"algo.name": "ppo"}),
        (1e4, {"algo.name": "ppo"}),
        pytest.param(1, SAC, marks=pytest.mark.long),
    ],
)
def test_a_cost_in_any_unit_settles_a_little_under_its_limit(unit, algorithm):
    kwargs = {"unit": unit, "is_box": True}
    settings = {"constraints.fuel": 3 * unit, "env.kwargs": kwargs, "algo.minibatch_steps": 256}
    settings |= {"algo.lr": 1e-3, "connectors.batch": ["scale_rewards"], **algorithm}
    if algorithm["algo.name"] == "ppo":
        settings |= {"algo.epochs": 2, "model.initial_log_std": -1}
    pipeline = Pipeline(make_config(THROTTLE, 16, 32, **settings)).train(500)
    assert 2.3 < np.mean(pipeline.info[-5000:]) / unit < 3
    assert pipeline.stats.updates[-1]["multiplier/fuel"] > 0


def test_a_limit_that_is_never_reached_changes_nothing():
    free, limited = (
        Pipeline(make_config(THROTTLE, **settings)).train(20).trainer.weights()
        for settings in ({}, {"constraints.fuel": 100})
    )
    assert all(np.array_equal(x, limited[name]) for name, x in free.items())


@pytest.mark.parametrize("name", ["dqn", "r2d2"])
def test_replay_prices_old_steps_at_the_present_multiplier(name):
    settings = {"algo.name": name, "algo.replay_start_steps": 1, "algo.minibatch_steps": 32}
    pipeline = Pipeline(make_config(THROTTLE, **settings, **{"constraints.fuel": 1})).train(3)
    algorithm = pipeline.trainer.algorithm
    batch = algorithm.constrained(pipeline.next_batch())
    algorithm.multipliers.weights.fill_(3)  # Each step's cost equals its reward.
    drawn = next(algorithm.minibatches(batch, 0, np.random.default_rng(0)))
    costs = drawn.extras[COSTS][..., 0][drawn.valid]
    assert costs.any()
    np.testing.assert_allclose(drawn.rewards[drawn.valid], -2 * costs, rtol=1e-5)


def test_a_cost_that_the_environment_never_gives_is_named():
    with pytest.raises(InputError, match=r"constraints\.fule: no `info` of a whole episode"):
        Pipeline(make_config(THROTTLE, **{"constraints.fule": 1})).train(2)


def test_a_cost_can_not_be_logged_as_anything_but_its_sum():
    with pytest.raises(InputError, match=r"env\.metrics\.fuel must be `sum`"):
        make_config(THROTTLE, **{"constraints.fuel": 1, "env.metrics": ["fuel"]})
