"""Reads the results of a batch's updates, warns of outliers, and stops a run that diverges."""

import math
from collections import Counter
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from pronk.accel.recording import known_false
from pronk.algorithms.interface import Loss
from pronk.errors import RunError
from pronk.models.moments import ABSURD_RATIO, Guard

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


_OUTLIER = (
    "outliers in the {subject}: {total:,} so far, each over {ratio:,.0f} times as far out as the "
    "usual values. They are left out of the running statistics unless they become common"
)
_CHANGE = "the scale of the {subject} has changed, so their running statistics have started again"


class OutlierWatch:
    """Warns at the first event of each kind, and then each time that its count grows tenfold."""

    def __init__(self, *modules: nn.Module) -> None:
        self._guards = [x for module in modules for x in module.modules() if isinstance(x, Guard)]
        self._totals: Counter[tuple[str, str]] = Counter()

    def take_events(self) -> Tensor:
        """Returns each guard's events since the last call, without reading them on the host."""
        events = torch.stack([guard.events for guard in self._guards])
        if not known_false(events):
            for guard in self._guards:
                guard.events.zero_()
        return events

    def describe(self, events: Tensor) -> tuple[int, list[str]]:
        """Returns the number of outliers among `events`, and any warnings that are due."""
        outliers = 0
        warnings = []
        for guard, counts in zip(self._guards, events.tolist(), strict=True):
            if not any(counts):
                continue
            outliers += counts[0]
            for text, count in zip((_OUTLIER, _CHANGE), counts, strict=True):
                before = self._totals[guard.subject, text]
                self._totals[guard.subject, text] = total = before + count
                if count and (not before or len(str(total)) > len(str(before))):
                    names = {"subject": guard.subject, "total": total, "ratio": ABSURD_RATIO}
                    warnings.append(text.format(**names))
        return outliers, warnings
