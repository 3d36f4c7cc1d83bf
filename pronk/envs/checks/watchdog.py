"""Ends a program whose environment hangs, and shows where."""

import faulthandler
import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pronk.config.env import EnvConfig
from pronk.envs.checks import sentry
from pronk.envs.checks.calls import SECONDS_TO_CLOSE, Calls
from pronk.errors import RunError
from pronk.runtime.logs import print_final_error
from pronk.runtime.program import exit_now

_TICK_SECONDS = 0.25
_SPARE_SECONDS = 5.0
_SECONDS_TO_UNWIND = 8.0


@contextmanager
def watching(
    program: str, config: EnvConfig, report: Callable[[Exception], None] = lambda _: None
) -> Iterator[Calls]:
    """Yields a `Calls` to pass to environments, and ends the program if a call times out.

    The program must have called `host_environments`.
    """
    calls, done = Calls(), threading.Event()
    limits = {
        "step": config.step_timeout_seconds or math.inf,
        "reset": config.reset_timeout_seconds or math.inf,
        "close": 2 * SECONDS_TO_CLOSE,  # This catches a close that can't be interrupted.
    }

    def heartbeat() -> None:
        # A reset may follow a step before the next heartbeat, so allow the longer timeout.
        kinds = ["close"] if calls.kind == "close" else ["step", "reset"]
        allow(max(limits[kind] for kind in kinds) + _SPARE_SECONDS)

    def watch() -> None:
        if error := _wait_for_hang(limits, calls, done, heartbeat):
            faulthandler.dump_traceback()
            report(error)
            # The signal's handler unwinds the main thread, which closes the environments.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            done.wait(_SECONDS_TO_UNWIND)
            print_final_error(program, error)
            exit_now(error.exit_status)

    with _native_deadline(program) as allow:
        calls.on_close = heartbeat
        heartbeat()
        thread = threading.Thread(target=watch, name="watchdog", daemon=True)
        thread.start()
        try:
            yield calls
        finally:
            done.set()
            thread.join()
            calls.on_close = lambda: None


def _wait_for_hang(
    limits: dict[str, float], calls: Calls, done: threading.Event, heartbeat: Callable[[], None]
) -> RunError | None:
    """Returns an error when a call times out, or None once `done` is set.

    It counts ticks instead of reading the clock, so that a pause isn't mistaken for a hang.
    """
    serial, ticks = 0, 0
    while not done.wait(_TICK_SECONDS):
        heartbeat()
        kind = calls.kind
        serial, ticks = calls.serial, ticks + 1 if calls.serial == serial else 0
        if kind and ticks * _TICK_SECONDS > limits[kind]:
            if kind == "close":
                return RunError("the environment's close hangs, and can't be interrupted")
            setting = f"env.{kind}_timeout_seconds ({limits[kind]:g})"
            return RunError(f"the environment's {kind} took over {setting}")
    return None


@contextmanager
def _native_deadline(program: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that must be called again within the seconds that it is given.

    Otherwise the process is ended, even if native code holds the GIL.
    """
    if os.getpid() == 1:  # A container's first process is immune to its children's signals.
        try:
            yield _set_faulthandler
        finally:
            faulthandler.cancel_dump_traceback_later()
        return
    faulthandler.register(sentry.TRACEBACK_SIGNAL)
    command = [sys.executable, "-P", sentry.__file__, program, str(os.getpid())]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as starter:
        assert starter.stdin
        os.set_blocking(pipe := starter.stdin.fileno(), False)

        def tell(word: bytes) -> None:
            starter.poll()  # It exits as soon as the sentry has detached, and must be reaped.
            with suppress(OSError):  # A stop signal for the whole process group ends it first.
                os.write(pipe, word + b"\n")

        try:
            yield lambda seconds: tell(str(seconds).encode())
        finally:
            tell(sentry.DISMISSAL)  # A forked process may keep the pipe open.


def _set_faulthandler(seconds: float) -> None:
    """Sets faulthandler's exit timer, which unlike the sentry also counts time spent paused."""
    if seconds < math.inf:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
