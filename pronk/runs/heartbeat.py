"""Shows that a learner is alive where there are no locks, so that the next one can wait for it."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pronk.errors import PronkError

if TYPE_CHECKING:
    from pronk.runs.storage import Storage

log = logging.getLogger(__name__)

_FILE = "incarnations/heartbeat"
_PERIOD_SECONDS = 5.0
_SILENT_SECONDS = 12.0
_POLL_SECONDS = 0.25


def wait_for_previous(storage: "Storage", most_seconds: float) -> None:
    """Returns once the previous learner has exited or fallen silent, or the time is up.

    It compares no clocks, since the machines' may differ.
    """
    deadline = time.monotonic() + most_seconds
    previous = None
    heard_at = 0.0
    while time.monotonic() < deadline and (beat := storage.read(_FILE)):
        if previous is None:
            log.info("waiting for the previous learner to save its last checkpoint")
        if beat != previous:
            previous = beat
            heard_at = time.monotonic()
        elif time.monotonic() > heard_at + _SILENT_SECONDS:
            return
        time.sleep(_POLL_SECONDS)


@contextmanager
def beating(storage: "Storage") -> Iterator[None]:
    """Keeps changing a file during the block, and then deletes it unless another has taken over."""
    own = secrets.token_hex(8).encode()
    is_over = threading.Event()

    def beat() -> None:
        while not is_over.is_set():
            with suppress(PronkError):
                storage.write(_FILE, own + secrets.token_hex(8).encode())
            is_over.wait(_PERIOD_SECONDS)

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join(_PERIOD_SECONDS)
        with suppress(PronkError):
            if not thread.is_alive() and (storage.read(_FILE) or b"").startswith(own):
                storage.delete(_FILE)
