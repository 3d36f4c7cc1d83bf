"""Warns of the outliers and changes of scale that the running statistics have detected."""

from collections import Counter

import torch
from torch import nn

from pronk.models.guard import ABSURD_RATIO, Guard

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

    def collect(self) -> tuple[int, list[str]]:
        """The number of outliers since the last call, and any warnings that are due."""
        outliers, warnings = 0, []
        events = torch.stack([guard.events for guard in self._guards]).tolist()
        for guard, counts in zip(self._guards, events, strict=True):
            if not any(counts):
                continue
            guard.events.zero_()
            outliers += counts[0]
            for text, count in zip((_OUTLIER, _CHANGE), counts, strict=True):
                before = self._totals[guard.subject, text]
                self._totals[guard.subject, text] = total = before + count
                if count and (not before or len(str(total)) > len(str(before))):
                    names = {"subject": guard.subject, "total": total, "ratio": ABSURD_RATIO}
                    warnings.append(text.format(**names))
        return outliers, warnings
