"""The learner's clock, which stands still while its process is paused, as by Ctrl-Z."""

import threading
import time

_TICK_SECONDS = 0.1
_PAUSE_SECONDS = 1.0


class Clock:
    """A monotonic clock that leaves out pauses.

    A thread reads it ten times a second, so a long gap between two readings means a pause.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Signal handlers read the clock too.
        self._read_at = time.monotonic()
        self._paused_seconds = 0.0
        self._is_ticking = False

    def start(self) -> None:
        """Until this is called, the clock counts pauses like any other time."""
        self.now()
        self._is_ticking = True
        threading.Thread(target=self._tick, name="clock", daemon=True).start()

    def now(self) -> float:
        """Like `time.monotonic`, without the pauses."""
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            if self._is_ticking and (gap := self._read_at - before) > _PAUSE_SECONDS:
                self._paused_seconds += gap - _TICK_SECONDS
            return self._read_at - self._paused_seconds

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            self.now()


_CLOCK = Clock()
start, now = _CLOCK.start, _CLOCK.now
