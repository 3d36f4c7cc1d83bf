"""Short versions of the learning benchmarks: lower goals, and several times the steps they need."""

import numpy as np
import pytest

from tests.support.pipeline import Pipeline, toy
from tests.support.recipes import resolved


def best_return(what, steps, goal, **overrides):
    """The best mean of 64 episodes in a row, up to `goal`."""
    config = resolved(what, overrides).config
    if config.algo.name == "ppo":  # A pipeline has one actor, whose chunk must be the whole batch.
        config = resolved(
            what, overrides | {"actors.envs_per_actor": config.algo.batch_envs}
        ).config
    pipeline, best = Pipeline(config), -np.inf
    for _ in range(steps // config.algo.batch_steps):
        if len(returns := pipeline.train(1).returns) >= 64:
            best = max(best, np.mean(returns[-64:]))
        if best >= goal:
            break
    return best


@pytest.mark.parametrize("core", ["lstm", "gru", "gtrxl"])
@pytest.mark.long
def test_each_core_balances_a_pole_that_it_sees_no_velocities_of(core):
    assert best_return("stateless-cartpole", 300_000, 100, model={"core": core}) >= 100


def test_a_policy_without_memory_cannot():
    overrides = {"model": {"core": "none"}, "connectors": {"observations": []}}
    assert 25 < best_return("stateless-cartpole", 100_000, 100, **overrides) < 70


@pytest.mark.parametrize(
    ("what", "steps", "goal"),
    [
        ("pendulum", 500_000, -850),
        ("Acrobot-v1", 300_000, -300),
        ("MountainCar-v0", 300_000, -180),
        ("MountainCarContinuous-v0", 200_000, 60),
        ("InvertedPendulum-v5", 300_000, 100),
        (toy("Bright"), 100_000, 0.9),
    ],
)
@pytest.mark.slow
def test_a_preset_or_a_bare_id_learns(what, steps, goal):
    assert best_return(what, steps, goal) >= goal
