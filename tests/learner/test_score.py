import pytest

from pronk.config.env import EnvConfig
from pronk.data.chunk import Episodes
from pronk.runs.progress import Progress
from pronk_learner.state.score import ReturnsWindow


@pytest.mark.parametrize(
    ("returns", "score"),
    [
        ([10, 20] * 10 + [400], 15),
        ([-210, -190] * 10 + [0], -200),
        ([10, 20] * 8 + [400] * 4, 92),
        ([0] * 19 + [1], 0.05),
        ([10, 20] * 10 + [-300], 0),
    ],
    ids=["a jackpot", "a jackpot above losses", "a common prize", "a rare success", "a disaster"],
)
def test_a_few_lucky_episodes_do_not_raise_the_score(returns, score):
    window = ReturnsWindow(len(returns), EnvConfig(id="any"), Progress())
    window.add(0, Episodes(returns=returns, lengths=[1] * len(returns), latest_return_mean=1e9))
    assert window.score == pytest.approx(score)
