"""Reads the losses and diagnostics of a batch's updates, and stops a run that has diverged."""

import math
from typing import NamedTuple, Self

from torch import Tensor

from pronk.algorithms.interface import Loss
from pronk.errors import RunError

_MAX_SKIPS_IN_A_ROW = 10


class UpdateStats(NamedTuple):
    """One update's loss and diagnostics, as one tensor that is still on the device."""

    names: tuple[str, ...]
    values: Tensor

    @classmethod
    def of(cls, loss: Loss) -> Self:
        return cls((*loss.diagnostics, "loss"), loss.scalars())

    def read(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))


class Launched(NamedTuple):
    """What the work on one batch yields."""

    updates: list[UpdateStats]
    lr: float
    outlier_events: Tensor


class SkipCounter:
    """Counts consecutive updates that were not finite, and raises once there are too many."""

    def __init__(self) -> None:
        self._in_a_row = 0

    def applied(self, updates: list[UpdateStats]) -> list[dict[str, float]]:
        """Returns the diagnostics of those `updates` that were not skipped."""
        applied = []
        for diagnostics in map(UpdateStats.read, updates):
            if is_finite(diagnostics):
                applied.append(diagnostics)
                self._in_a_row = 0
                continue
            self._in_a_row += 1
            if self._in_a_row >= _MAX_SKIPS_IN_A_ROW:
                culprits = [name for name, x in diagnostics.items() if not math.isfinite(x)]
                raise RunError(
                    f"{_MAX_SKIPS_IN_A_ROW} updates in a row were not finite, in "
                    f"{', '.join(culprits)}; lower algo.lr, or scale the rewards and observations"
                )
        return applied


def is_finite(diagnostics: dict[str, float]) -> bool:
    norms = (value for name, value in diagnostics.items() if name.endswith("grad_norm"))
    return math.isfinite(sum(norms, diagnostics["loss"]))
