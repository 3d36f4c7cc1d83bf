"""Time limits that a pause of this process doesn't use up."""

import time
from collections.abc import Callable

_LONGEST_GAP_SECONDS = 2.0


class Stopwatch:
    """Measures time without pauses. Read it often, since a long gap is treated as a pause."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._read_at = time.monotonic()

    def seconds(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._seconds += min(self._read_at - before, _LONGEST_GAP_SECONDS)
        return self._seconds


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Returns whether the condition came true in time."""
    stopwatch = Stopwatch()
    while not condition():
        if (waited := stopwatch.seconds()) >= seconds:
            return False
        time.sleep(min(0.002 + waited / 10, 0.02))
    return True
