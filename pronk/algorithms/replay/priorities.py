"""Which steps a replay draws (Schaul et al. 2016)."""

from typing import NamedTuple

import numpy as np

from pronk.data.spaces import Array

_LEAST_ERROR = 1e-4


class Draw(NamedTuple):
    """Steps by their unroll and row, and their importance weights, which are at most 1."""

    unrolls: Array
    rows: Array
    weights: Array


class Priorities:
    """A table of unrolls by rows, with each unroll's sum, so that a draw needn't read it all."""

    def __init__(self, unrolls: int, rows: int, exponent: float) -> None:
        self._table, self._sums = np.zeros((unrolls, rows)), np.zeros(unrolls)
        self._exponent = exponent
        self._highest_error = 1.0

    def any(self) -> bool:
        return bool(self._sums.any())

    def fill(self, unrolls: Array, valid: Array | bool, errors: Array | None = None) -> None:
        """Without `errors`, steps get the highest so far. One that isn't `valid` is never drawn."""
        self._table[unrolls] = valid * self._of(self._highest_error if errors is None else errors)
        self._sums[unrolls] = self._table[unrolls].sum(axis=1)

    def set_errors(self, unrolls: Array, rows: Array, errors: Array) -> None:
        if not np.isfinite(errors).all():
            return
        self._highest_error = max(self._highest_error, float(np.abs(errors).max()))
        self._table[unrolls, rows] = self._of(errors)
        self._sums[unrolls] = self._table[unrolls].sum(axis=1)

    def draw(self, count: int, importance: float, random: np.random.Generator) -> Draw:
        """One from each of `count` equal parts of the total."""
        totals = self._sums.cumsum()
        spots = (np.arange(count) + random.random(count)) * (totals[-1] / count)
        unrolls = totals.searchsorted(spots.clip(max=np.nextafter(totals[-1], 0)), side="right")
        within = self._table[unrolls].cumsum(axis=1)
        rows = (within <= random.random((count, 1)) * within[:, -1:]).sum(axis=1)
        drawn = self._table[unrolls, rows]
        return Draw(unrolls, rows, ((drawn / drawn.min()) ** -importance).astype(np.float32))

    def _of(self, errors: Array | float) -> Array:
        """In float64, where a last bit that differs between ranks' CPUs changes no draw."""
        return np.asarray((np.abs(errors, dtype=np.float64) + _LEAST_ERROR) ** self._exponent)
