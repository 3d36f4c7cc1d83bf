"""Finds out whether reaching a goal ends the episode, so that a substitute goal ends it too."""

import math

import numpy as np

from pronk.data.spaces import Array


class GoalEndings:
    """A goal ends the episode if some termination has paid more than every step that went on."""

    def __init__(self) -> None:
        self.best_rewards = np.full(2, -np.inf)
        """The highest reward of a step that terminated, and of one that didn't."""

    def observe(self, rewards: Array, terminated: Array) -> None:
        """Takes real steps, with their raw rewards."""
        seen = [rewards[x].max(initial=-np.inf) for x in (terminated, ~terminated)]
        self.best_rewards = np.maximum(self.best_rewards, seen)

    def are_endings(self, rewards: Array) -> Array:
        """Returns which of these rewards for substitute goals would have ended the episode."""
        ending, other = self.best_rewards
        if ending <= other or math.isclose(ending, other, rel_tol=1e-4):
            return np.zeros(rewards.shape, bool)
        return np.asarray(rewards > (ending + other) / 2)
