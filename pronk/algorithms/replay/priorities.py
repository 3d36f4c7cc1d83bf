"""Proportional priorities for experience replay (Schaul et al. 2016)."""

from typing import NamedTuple

import numpy as np

from pronk.data.spaces import Array

_MIN_ERROR = 1e-4


class Draw(NamedTuple):
    """Sampled steps: each one's unroll, its row in that unroll, and its importance weight."""

    unrolls: Array
    rows: Array
    weights: Array


class Priorities:
    """A table [unrolls, rows] of priorities. Each unroll's sum is cached to make sampling fast."""

    def __init__(self, unrolls: int, rows: int, exponent: float) -> None:
        self.table = np.zeros((unrolls, rows))
        self._sums = np.zeros(unrolls)
        self._exponent = exponent
        self._highest_error = 1.0

    def any(self) -> bool:
        return bool(self._sums.any())

    def fill(self, unrolls: Array, valid: Array | bool, errors: Array | None = None) -> None:
        """Sets whole unrolls' priorities from `errors`, or else from the highest error so far.

        Steps that are not `valid` get priority 0, so they are never sampled.
        """
        self.table[unrolls] = valid * self._priority(
            self._highest_error if errors is None else errors
        )
        self._sums[unrolls] = self.table[unrolls].sum(axis=1)

    def restore(self, unrolls: Array, priorities: Array) -> None:
        """Sets whole unrolls' priorities to saved ones."""
        self.table[unrolls] = priorities if self._exponent else priorities > 0
        self._sums[unrolls] = self.table[unrolls].sum(axis=1)

    def set_errors(self, unrolls: Array, rows: Array, errors: Array) -> None:
        if not np.isfinite(errors).all():
            return
        self._highest_error = max(self._highest_error, float(np.abs(errors).max()))
        self.table[unrolls, rows] = self._priority(errors)
        self._sums[unrolls] = self.table[unrolls].sum(axis=1)

    def draw(self, count: int, importance: float, random: np.random.Generator) -> Draw:
        """Samples one step from each of `count` equal slices of the total priority."""
        totals = self._sums.cumsum()
        points = (np.arange(count) + random.random(count)) * (totals[-1] / count)
        unrolls = totals.searchsorted(points.clip(max=np.nextafter(totals[-1], 0)), side="right")
        if not self._exponent:  # Any part of a uniform sample must be uniform too.
            random.shuffle(unrolls)
        within = self.table[unrolls].cumsum(axis=1)
        rows = (within <= random.random((count, 1)) * within[:, -1:]).sum(axis=1)
        drawn = self.table[unrolls, rows]
        return Draw(unrolls, rows, ((drawn / drawn.min()) ** -importance).astype(np.float32))

    def _priority(self, errors: Array | float) -> Array:
        """Converts TD errors to priorities, in float64 so that all ranks draw the same samples."""
        return np.asarray((np.abs(errors, dtype=np.float64) + _MIN_ERROR) ** self._exponent)
