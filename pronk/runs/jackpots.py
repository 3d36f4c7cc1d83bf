"""Leaves a few extreme episodes out of a score."""

import heapq
import math
from collections.abc import Collection

_MOST_JACKPOTS = 3
_FEWEST_RETURNS = 10
_SPREADS = 5
"""A jackpot exceeds the other returns by this many times their range."""
_RATIO = 100
"""Where the others are all alike, a rare success is the only sign of progress, unless it is this
many times as large."""


def without_jackpots(returns: Collection[float]) -> list[float]:
    """Leaves out up to three returns that are far above all the others.

    A glitch or a jackpot would otherwise set a score that no later policy can beat.
    """
    most = min(_MOST_JACKPOTS, len(returns) // 4)
    if len(returns) < _FEWEST_RETURNS:
        return [*returns]
    highest_usual = heapq.nlargest(most + 1, returns)[-1]
    spread = highest_usual - min(returns)
    gap = _SPREADS * spread or _RATIO * abs(highest_usual) or math.inf
    return [x for x in returns if x <= highest_usual + gap]


def without_disasters(returns: Collection[float]) -> list[float]:
    """Does the same for returns that are far below the others."""
    return [-x for x in without_jackpots([-x for x in returns])]
