"""Warns of the outliers and changes of scale that the running statistics have detected."""

from collections import Counter

import torch
from torch import Tensor, nn

from pronk.models.guard import ABSURD_RATIO, Guard, known_false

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
        outliers, warnings = 0, []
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
