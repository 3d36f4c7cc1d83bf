import numpy as np
import pytest

from pronk.runs.progress import Progress
from pronk_learner.outputs.flat_curve import FlatCurveNotice
from tests.support.pipeline import make_config

RISES_THEN_STAYS = [0, 10, 20, *[30] * 40]


def warnings_of(caplog, means, noise=1.0, start=0, **sections):
    """Each of the `means` is that of ten seconds, 1,000 steps and 32 episodes."""
    random = np.random.default_rng(0)
    notice = FlatCurveNotice(make_config(**sections), Progress(env_steps=start))
    for i, mean in enumerate(means, 1):
        returns = random.normal(mean, noise, 32).tolist()
        counts = {"env_steps": start + 1000 * i, "updates": 100 * i, "episodes": 32 * i}
        notice.note(Progress(seconds=10 * i, recent_returns=returns, **counts))
    return caplog.messages


def test_a_curve_that_never_rises_is_told_of_once_after_a_minute(caplog):
    (message,) = warnings_of(caplog, [5] * 30)
    assert "has not clearly risen in the last 6,000 steps" in message
    assert "pronk diagnose" in message


def test_equal_returns_point_to_exploration(caplog):
    (message,) = warnings_of(caplog, [0] * 10, noise=0)
    assert "algo.novelty_weight" in message


def test_a_curve_that_levels_off_below_its_goal_is_told_of(caplog):
    assert len(warnings_of(caplog, RISES_THEN_STAYS, stop={"return_mean": 100})) == 1


@pytest.mark.parametrize(
    ("means", "given"),
    [
        (np.arange(60) * 0.3, {"stop": {"return_mean": 100}}),
        (RISES_THEN_STAYS, {}),
        ([30] * 40, {"start": 1000}),
    ],
    ids=["slow", "done", "resumed"],
)
def test_a_healthy_run_gets_no_warning(caplog, means, given):
    assert not warnings_of(caplog, means, **given)
