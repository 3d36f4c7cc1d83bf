"""Guards each call of an environment, so that it can neither hang nor exit unnoticed."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NoReturn

from pronk.errors import PronkError, RunError, StopSignal, describe

log = logging.getLogger(__name__)

Kind = Literal["reset", "step", "close"]

SECONDS_TO_CLOSE = 5.0
_SECONDS_FOR_THE_REST = 2.0
_MIN_SECONDS = 0.02


class Calls:
    """The environment call in progress. There is no lock, since every step updates this."""

    def __init__(self) -> None:
        self.serial = 0
        self.kind: Kind | None = None
        """The kind of call, or None between calls. Making an environment counts as a reset."""
        self.on_close: Callable[[], None] = lambda: None
        """Called when a close begins, so that the watchdog can apply its much shorter timeout."""

    def begin(self, kind: Kind) -> None:
        self.serial += 1
        self.kind = kind

    def end(self) -> None:
        self.kind = None


def raise_as_error(exiting: SystemExit, kind: type[PronkError], context: str) -> NoReturn:
    """Raises `exiting` as an error of type `kind`, unless a stop signal caused it."""
    if isinstance(exiting, StopSignal):
        raise exiting
    raise kind(f"{context}: {describe(exiting)}") from exiting


@contextmanager
def refusing_silent_exit() -> Iterator[None]:
    """Within the block, `os._exit(0)` is an error, since it would pass for a finished command."""
    original = os._exit
    host = os.getpid()

    def exit_unless_silent(status: int) -> NoReturn:
        if status == 0 and os.getpid() == host:
            raise RunError("the environment called os._exit(0)")
        original(status)

    os._exit = exit_unless_silent
    try:
        yield
    finally:
        os._exit = original


class _TooSlow(BaseException):
    """Interrupts a slow `close`. As a `BaseException`, it passes the environment's handlers."""


def close_all(closers: Sequence[Callable[[], object]], calls: Calls) -> None:
    """Calls the closers in reverse order, and logs their failures as warnings.

    Once one has blocked, the rest probably will too, so they share a shorter timeout.
    """
    seconds, problems = SECONDS_TO_CLOSE, dict[str, None]()
    stop: BaseException | None = None
    for close in reversed(closers):
        calls.begin("close")
        calls.on_close()
        try:
            with _interrupted_after(seconds):
                close()
        except _TooSlow:
            problems[f"took over {SECONDS_TO_CLOSE:g} s, and was interrupted"] = None
            seconds = max(_SECONDS_FOR_THE_REST / len(closers), _MIN_SECONDS)
        except (StopSignal, KeyboardInterrupt) as error:
            stop = error
        except (Exception, SystemExit) as error:
            problems[f"failed: {describe(error)}"] = None
    calls.end()
    for problem in problems:
        log.warning("the environment's close %s", problem)
    if stop:
        raise stop


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """Raises `_TooSlow` in the block after `seconds`.

    It uses a signal, because a simulator may have to be closed by the thread that made it.
    """
    # Only the main thread can handle signals.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    done, main = threading.Event(), threading.get_ident()

    def interrupt(*_: object) -> None:
        if not done.is_set():
            raise _TooSlow

    def send_timeouts() -> None:
        while not done.wait(seconds):
            # SIGURG is ignored by default, so it is never fatal.
            signal.pthread_kill(main, signal.SIGURG)

    previous = signal.signal(signal.SIGURG, interrupt)
    try:
        threading.Thread(target=send_timeouts, name="close timer", daemon=True).start()
        yield
    finally:
        done.set()
        signal.signal(signal.SIGURG, previous or signal.SIG_DFL)
