"""Spreads episodes of a fixed length, so that each batch has steps from all of their phases.

Environments that start together would otherwise stay together. A batch would then hold only the
starts of episodes, or only their middles, and a policy would forget one while it learns the other.
"""

import numpy as np

from pronk.data.spaces import Array
from pronk.envs.interface import Step


class Stagger:
    """If an environment's first episode is truncated, its second is to be cut short."""

    def __init__(self, places: Array) -> None:
        """Each environment's second episode is that share of its first, from 0 to 1."""
        self._places = places
        self._episodes_left = np.full(len(places), 2)
        self._lengths = np.zeros(len(places), np.int64)
        self._limits = np.full(len(places), np.inf)

    @property
    def is_done(self) -> bool:
        return not self._episodes_left.any()

    def due(self, step: Step) -> Array:
        """Returns the environments whose episodes should end after this step."""
        self._lengths += step.valid
        is_due = (self._lengths >= self._limits) & ~step.finished
        ends = (step.finished | is_due) & (self._episodes_left > 0)
        if ends.any():
            goes_on = ends & (self._episodes_left == 2) & ~step.terminated
            self._episodes_left[ends] = goes_on[ends]
            self._limits[ends] = np.inf
            self._limits[goes_on] = np.maximum(self._places * self._lengths, 1)[goes_on]
            self._lengths[ends] = 0
        return np.asarray(is_due)
