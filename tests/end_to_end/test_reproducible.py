"""`reproducible=true`, with actors whose timing differs from run to run."""

import numpy as np
import pytest

import pronk
from pronk.runs.directory import RunDirectory
from tests.support.steered import name_of

BASE = {"env.id": name_of("Jittery"), "reproducible": True, "actors.count": 3}
BASE |= {"actors.envs_per_actor": 6, "algo.unroll_steps": 8, "algo.batch_steps": 128}
BASE |= {"stop.steps": 6000, "algo.lr": 3e-3}


def outcome(folder, settings):
    result = pronk.train("discrete", BASE | settings, folder, quiet=True)
    checkpoint = RunDirectory(folder).checkpoints.load()
    weights = np.concatenate([x.ravel() for _, x in sorted(checkpoint.network.items())])
    return weights.tobytes(), result


@pytest.mark.parametrize(
    "settings",
    [
        {"evaluation.every_seconds": 0.1},
        pytest.param({"algo.name": "r2d2", "algo.replay_start_steps": 500}, marks=pytest.mark.slow),
        pytest.param(
            {"algo.name": "ppo", "algo.batch_steps": 192, "algo.minibatch_steps": 96},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["impala", "r2d2", "ppo"],
)
def test_two_runs_end_with_the_same_bits(tmp_path, settings):
    (first, result), (second, again) = (outcome(tmp_path / x, settings) for x in "ab")
    assert first == second
    assert (result.return_mean, result.env_steps) == (again.return_mean, again.env_steps)
    assert result.updates > 20
    assert result.policy_lag_max == RunDirectory(tmp_path / "a").config().lag_for(3)


@pytest.mark.slow
def test_they_stop_at_the_same_goal_and_another_seed_differs(tmp_path):
    goal = {"stop.return_mean": 40, "metrics.return_window": 10, "stop.steps": 100_000}
    runs = [outcome(tmp_path / str(i), goal | {"seed": seed}) for i, seed in enumerate([1, 1, 2])]
    assert [result.stopped_by for _, result in runs] == ["return_mean"] * 3
    assert runs[0][0] == runs[1][0] != runs[2][0]
