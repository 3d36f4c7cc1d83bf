"""Finds out whether reaching a goal ends the episode, so that a substitute goal ends it too."""

import math

import numpy as np

from pronk.data.spaces import Array


class GoalEndings:
    """A goal ends the episode if some termination has paid more than every step that went on."""

    def __init__(self) -> None:
        self._best_ending = -math.inf
        self._best_other = -math.inf

    def observe(self, rewards: Array, terminated: Array) -> None:
        """Takes real steps, with their raw rewards."""
        self._best_ending = rewards[terminated].max(initial=self._best_ending)
        self._best_other = rewards[~terminated].max(initial=self._best_other)

    def are_endings(self, rewards: Array) -> Array:
        """Returns which of these rewards for substitute goals would have ended the episode."""
        ending, other = self._best_ending, self._best_other
        if ending <= other or math.isclose(ending, other, rel_tol=1e-4):
            return np.zeros(rewards.shape, bool)
        return np.asarray(rewards > (ending + other) / 2)
