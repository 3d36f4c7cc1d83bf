"""A program that ends its parent if native code in the parent holds the GIL for too long.

No thread of the parent can notice such a hang. The parent's watchdog writes a heartbeat line to
this program's standard input several times a second, giving the seconds allowed until the next one.
Time in which the parent is paused doesn't count.

The arguments are the parent's program name and process id.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress

TRACEBACK_SIGNAL = signal.SIGUSR2
DISMISSAL = b"end"
_TICK_SECONDS = 1.0


def watch(program: str, pid: int) -> None:
    limit, silence = float("inf"), 0.0
    while True:
        if select.select([0], [], [], _TICK_SECONDS)[0]:
            if not (words := os.read(0, 2**16).split()) or DISMISSAL in words:
                return
            limit, silence = float(words[-1]), 0.0
            continue
        import psutil  # Seldom needed, and it would double this program's memory.

        try:
            status = psutil.Process(pid).status()
        except psutil.Error:
            return
        if status == psutil.STATUS_ZOMBIE:
            return
        if status not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            silence += _TICK_SECONDS
        if silence > limit:
            _end(program, pid, limit)
            return


def _end(program: str, pid: int, limit: float) -> None:
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        parent.send_signal(TRACEBACK_SIGNAL)
        time.sleep(_TICK_SECONDS)
        cause = f"Timeout: the environment has hung in native code for over {limit:g} s"
        with suppress(OSError):
            print(f"{program}: error: {cause}", file=sys.stderr, flush=True)
        for child in parent.children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        parent.send_signal(signal.SIGALRM)  # A launcher would take SIGKILL for an outside event.
        time.sleep(_TICK_SECONDS)
        parent.kill()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Detach, since an environment may wait for all child processes, or kill them.
    if not os.fork():
        watch(sys.argv[1], int(sys.argv[2]))
