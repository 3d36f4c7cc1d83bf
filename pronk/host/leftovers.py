"""Ends the processes that users' environments have started and left running."""

import atexit
import os
import secrets
from contextlib import suppress

_MARK = "STARTED_BY_PRONK"
_SECONDS_TO_TERMINATE = 1.0

_owner: tuple[int, str] | None = None
"""The process that called `adopt_descendants`, and the mark in its descendants' environments."""


def adopt_descendants() -> None:
    """Makes this process end all its descendants when it exits, even those that have detached."""
    global _owner
    os.environ[_MARK] = mark = secrets.token_hex(16)
    _owner = os.getpid(), mark
    atexit.register(end_descendants)  # It runs after any handler that an environment registers.


def end_descendants() -> None:
    """Sends descendants SIGTERM, then SIGKILL. It does nothing before `adopt_descendants`."""
    if _owner is None or _owner[0] != os.getpid():
        return
    import psutil

    this = psutil.Process()
    descendants = set(this.children(recursive=True))
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process != this and process.environ().get(_MARK) == _owner[1]:
                descendants.add(process)
    terminated = []
    for process in descendants:
        with suppress(psutil.Error):
            # Spare multiprocessing's resource tracker, which frees shared memory after we exit.
            if "multiprocessing.resource_tracker" not in " ".join(process.cmdline()):
                process.terminate()
                terminated.append(process)
    for process in psutil.wait_procs(terminated, _SECONDS_TO_TERMINATE)[1]:
        with suppress(psutil.Error):
            process.kill()
