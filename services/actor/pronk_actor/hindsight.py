"""Gives a chunk's steps substitute goals. Actors do it, since it takes the environment's code."""

import numpy as np

from pronk.data.chunk import Chunk
from pronk.data.goals import ACHIEVED, GOAL_REWARDS, GOAL_ROWS
from pronk.envs.goals import GoalRewards


class Hindsight:
    """Draws each step's goals from what its episode achieves later in the same chunk."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self.rewards = GoalRewards()

    def relabel(self, chunk: Chunk) -> None:
        """Fills the chunk's extras of pronk/data/goals.py."""
        rows, rewards = chunk.extras[GOAL_ROWS], chunk.extras[GOAL_REWARDS]
        rows[:] = rewards[:] = 0
        # After a termination, the next observation may already be of the next episode.
        usable = chunk.valid & ~chunk.terminated & ~chunk.reset
        steps, envs = np.nonzero(usable)
        if not len(steps):
            return
        numbers = np.arange(len(usable))[:, None]
        last_rows = np.minimum.accumulate(np.where(usable, len(usable), numbers)[::-1])[::-1]
        choices = (last_rows - numbers)[steps, envs, None]
        drawn = steps[:, None] + 1 + self._random.integers(choices, size=rows[steps, envs].shape)
        achieved = chunk.observations[ACHIEVED]
        goals = achieved[drawn, envs[:, None]].reshape(drawn.size, *achieved.shape[2:])
        reached = achieved[steps + 1, envs].repeat(drawn.shape[1], axis=0)
        rows[steps, envs] = drawn
        rewards[steps, envs] = self.rewards(reached, goals).reshape(drawn.shape)
