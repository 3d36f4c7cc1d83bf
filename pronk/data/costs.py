"""The costs that `constraints` limit, as a chunk holds them."""

from collections.abc import Iterable, Sequence

import numpy as np

from pronk.data.spaces import Array
from pronk.errors import InputError

COSTS = "pronk.costs"
"""The extra [T, N, 2 * C + 1] of a run with C constraints.

It has the step's costs, and where an episode ends, that episode's total costs and its length.
"""


def costs_shape(constraints: int) -> tuple[int, ...]:
    return (2 * constraints + 1,)


def episode_costs(constraints: Iterable[str], metrics: Sequence[str], info: Array) -> Array:
    """Picks the total costs [episodes, C] from finished episodes' values of `env.metrics`."""
    columns = [metrics.index(key) for key in constraints]
    for column in columns:
        if np.isnan(info[:, column]).any():
            key = metrics[column]
            raise InputError(
                f"constraints.{key}: no `info` of a whole episode had a number for {key!r}; give "
                "0 for a step that costs nothing"
            )
    return info[:, columns]


class CostRecorder:
    """Works out `COSTS` from the running sums in each `Step.info` of N environments."""

    def __init__(self, constraints: Iterable[str], metrics: Iterable[str], envs: int) -> None:
        self._constraints = [*constraints]
        self._metrics = [*metrics]
        self._columns = [self._metrics.index(key) for key in self._constraints]
        self._so_far = np.zeros((envs, len(self._columns)))
        self._lengths = np.zeros(envs)

    def record(self, info: Array, valid: Array, finished: Array, whole: Array) -> Array:
        """Takes consecutive steps [T, N, ...], and returns their extra.

        Of the `finished` episodes, only those that are `whole` have totals.
        """
        episode_costs(self._constraints, self._metrics, info[whole])
        rows = []
        steps = zip(info[..., self._columns], valid, finished, whole, strict=True)
        for sums, is_valid, ends, is_whole in steps:
            sums = np.where(np.isnan(sums), self._so_far, sums)
            self._lengths += is_valid
            totals = np.column_stack([sums, self._lengths]) * is_whole[:, None]
            rows.append(np.column_stack([sums - self._so_far, totals]))
            self._so_far = sums * ~ends[:, None]
            self._lengths *= ~ends
        return np.stack(rows)
