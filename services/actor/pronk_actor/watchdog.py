"""Ends an actor whose environment hangs, so that it can be replaced."""

import faulthandler
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pronk.config.env import EnvConfig
from pronk.envs.calls import Calls
from pronk.errors import RunError
from pronk.service.logs import say_last_words

_TICK_SECONDS = 0.25
_SECONDS_TO_CLOSE = 5.0


@contextmanager
def watching(config: EnvConfig, report: Callable[[Exception], None]) -> Iterator[Calls]:
    """Times the calls that environments note in what it yields."""
    calls, done = Calls(), threading.Event()

    def watch() -> None:
        if error := _wait_for_hang(config, calls, done):
            faulthandler.dump_traceback()
            say_last_words("pronk-actor", error)
            report(error)
            # The signal's handler unwinds the main thread, which closes the environments.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            done.wait(_SECONDS_TO_CLOSE)
            os._exit(error.exit_status)
        faulthandler.cancel_dump_traceback_later()

    thread = threading.Thread(target=watch, name="watchdog", daemon=True)
    thread.start()
    try:
        yield calls
    finally:
        done.set()
        thread.join()


def _wait_for_hang(config: EnvConfig, calls: Calls, done: threading.Event) -> RunError | None:
    """Counts ticks and not the clock, so that a process that was paused isn't taken for hung."""
    limits = {
        "step": config.step_timeout_seconds or math.inf,
        "reset": config.reset_timeout_seconds or math.inf,
    }
    serial, ticks = 0, 0
    while not done.is_set():
        if (longest := max(limits.values())) < math.inf:
            # Native code that hangs with the interpreter's lock stops this thread, but not that.
            faulthandler.dump_traceback_later(longest + _SECONDS_TO_CLOSE, exit=True)
        done.wait(_TICK_SECONDS)
        kind = calls.kind
        serial, ticks = calls.serial, ticks + 1 if calls.serial == serial else 0
        if kind and ticks * _TICK_SECONDS > limits[kind]:
            setting = f"env.{kind}_timeout_seconds ({limits[kind]:g})"
            return RunError(f"the environment's {kind} took over {setting}")
    return None
