import numpy as np
import pytest

from pronk.algorithms.replay.goal_endings import GoalEndings


@pytest.mark.parametrize(
    ("rewards", "terminated", "endings"),
    [
        ([0, 0, 1], [False, False, True], [False, True]),
        ([0, 1, 1], [False, False, True], [False, False]),
        ([0, 1, -5], [False, False, True], [False, False]),
        ([0, 0, 0], [False, False, False], [False, False]),
    ],
    ids=["the goal ends it", "it goes on at the goal", "a fall ends it", "nothing has ended"],
)
def test_a_substitute_goal_ends_the_episode_only_if_real_ones_do(rewards, terminated, endings):
    seen = GoalEndings()
    seen.observe(np.float32(rewards), np.array(terminated))
    assert seen.are_endings(np.float32([0, 1])).tolist() == endings
