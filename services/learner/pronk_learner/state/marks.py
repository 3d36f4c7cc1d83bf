"""The step counts at which something periodic is due."""

import bisect

_ROUND_NUMBERS = [int(x * 10**power) for power in range(3, 20) for x in (1, 1.5, 2, 3, 5, 7)]


def passes_multiple(before: int, now: int, every: int | None) -> bool:
    """Whether a multiple of `every` lies after `before`, and not after `now`."""
    return every is not None and now // every > before // every


def passes_round_number(before: int, now: int) -> bool:
    """The same for 1,000, 1,500, 2,000, 3,000, 5,000, 7,000, 10,000 and so on."""
    return bisect.bisect(_ROUND_NUMBERS, now) > bisect.bisect(_ROUND_NUMBERS, before)
