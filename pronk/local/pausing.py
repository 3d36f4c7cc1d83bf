"""Extends Ctrl-Z to child processes, which the terminal doesn't reach in their own group."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pronk.local.processes import ProcessGroup

_SIMULTANEOUS_SECONDS = 0.05


@contextmanager
def pausing_together(group: ProcessGroup) -> Iterator[None]:
    """Within the block, SIGTSTP stops the group and then this process, until SIGCONT.

    It does nothing off the main thread, or if SIGTSTP is ignored or is handled by native code.
    """
    earlier = {number: signal.getsignal(number) for number in (signal.SIGTSTP, signal.SIGCONT)}
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or None in earlier.values() or earlier[signal.SIGTSTP] == signal.SIG_IGN:
        yield
        return
    is_stopped, continued_at = False, -math.inf

    def pause(*_: object) -> None:
        nonlocal is_stopped
        # Python runs handlers late and in no set order, so SIGCONT may have come already.
        began = time.monotonic() - _SIMULTANEOUS_SECONDS
        with group.paused():
            if continued_at < began:
                is_stopped = True
                os.kill(os.getpid(), signal.SIGSTOP)

    def note_continuing(*_: object) -> None:
        nonlocal is_stopped, continued_at
        is_stopped, continued_at = False, -math.inf if is_stopped else time.monotonic()

    try:
        signal.signal(signal.SIGCONT, note_continuing)
        signal.signal(signal.SIGTSTP, pause)
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
