"""Holds a run's log lines until they are due to be stored, or until an outage ends."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pronk.errors import OutageError, PronkError

log = logging.getLogger(__name__)

# Writing one of these commits a checkpoint, or finishes the run.
_COMMIT_FILES = ("manifest.json", "result.json")
_FULL_BYTES = 2**21
_MAX_BYTES = 2**24


@dataclass
class _Pending:
    due_at: float
    lines: bytearray = field(default_factory=bytearray)
    has_failed: bool = False
    has_overflowed: bool = False


class LogBuffer:
    """A thread-safe buffer of log lines. `store` takes a log's name, lines and an incarnation."""

    def __init__(self, store: Callable[[str, bytes, int], None]) -> None:
        self.period_seconds = 0.0
        """How long a line may wait, and the time between attempts in an outage."""
        self._store = store
        self._pending: dict[tuple[str, int], _Pending] = {}
        self._lock = threading.Lock()

    def append(self, log_name: str, lines: bytes, incarnation: int) -> None:
        """Adds lines. An outage doesn't raise, but a long one drops the oldest lines."""
        with self._lock:
            fresh = _Pending(time.monotonic() + self.period_seconds)
            pending = self._pending.setdefault((log_name, incarnation), fresh)
            pending.lines += lines
            is_full = len(pending.lines) >= _FULL_BYTES and not pending.has_failed
            if is_full or time.monotonic() >= pending.due_at:
                self._send(log_name, incarnation)
            if pending.has_failed and (excess := len(pending.lines) - _MAX_BYTES) > 0:
                del pending.lines[: pending.lines.find(b"\n", excess - 1) + 1]
                if not pending.has_overflowed:
                    log.warning("the oldest unwritten lines of the %s log are being lost", log_name)
                pending.has_overflowed = True

    def flush(self) -> None:
        """Stores all lines. A failure is only a warning, so that it can't prevent a checkpoint."""
        with self._lock:
            for log_name, incarnation in list(self._pending):
                try:
                    self._send(log_name, incarnation)
                except PronkError as error:
                    log.warning("%s", error)

    def flush_before(self, name: str) -> None:
        """Flushes if the file `name` commits a checkpoint or a result."""
        if name.rpartition("/")[2] in _COMMIT_FILES:
            self.flush()

    def _send(self, log_name: str, incarnation: int) -> None:
        pending = self._pending.pop((log_name, incarnation))
        try:
            self._store(log_name, bytes(pending.lines), incarnation)
        except OutageError as error:
            log.warning("%s; keeping the lines for the next attempt", error)
            pending.due_at, pending.has_failed = time.monotonic() + self.period_seconds, True
            self._pending[log_name, incarnation] = pending
        else:
            pending.has_failed = False
