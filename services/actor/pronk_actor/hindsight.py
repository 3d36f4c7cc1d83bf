"""Gives a chunk's steps substitute goals. Actors do it, since it takes the environment's code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pronk.data.chunk import Chunk
from pronk.data.goals import ACHIEVED, GOAL_REWARDS, GOAL_ROWS
from pronk.data.spaces import Array
from pronk.envs.goals import reward_function
from pronk.errors import InputError, describe


class Hindsight:
    """Draws each step's goals from what its episode achieves later in the same chunk."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._compute_reward: Callable[[Array, Array, Array], Any]

    def notice(self, env: Any) -> Any:
        """Takes `compute_reward` from a new environment, and returns the environment."""
        if (function := reward_function(env)) is None:
            raise InputError(
                "algo.hindsight needs the environment's method "
                "compute_reward(achieved_goal, desired_goal, info), and it has none"
            )
        self._compute_reward = function
        return env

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
        rewards[steps, envs] = self._rewards(reached, goals).reshape(drawn.shape)

    def _rewards(self, reached: Array, goals: Array) -> Array:
        rule = (
            "algo.hindsight calls compute_reward with batches of goals and with empty infos, for "
            "one finite reward each"
        )
        try:
            rewards = np.asarray(
                self._compute_reward(reached, goals, np.full(len(goals), {})), "f4"
            )
        except Exception as error:
            raise InputError(f"{rule}, and it failed: {describe(error)}") from error
        if rewards.size != len(goals) or not np.isfinite(rewards).all():
            raise InputError(f"{rule}, and for {len(goals)} goals it returned {rewards!r:.200}")
        return rewards
