"""How each of Pronk's programs starts and ends."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from pronk.errors import PronkError
from pronk.service.logs import say_last_words


def run_program(name: str, app: typer.Typer) -> NoReturn:
    """Runs `app`. A `PronkError` ends it with one line and that error's exit status."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Pronk reports gRPC's failures itself.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text must come out in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app(prog_name=name)
    except PronkError as error:
        say_last_words(name, error)
        sys.exit(error.exit_status)
    sys.exit(0)


@contextmanager
def ending_at_once(name: str) -> Iterator[None]:
    """Ends the process with the block, and skips a teardown that might wait for lost peers."""
    status = 0
    try:
        yield
    except PronkError as error:
        say_last_words(name, error)
        status = error.exit_status
    except SystemExit as exiting:
        status = exiting.code if isinstance(exiting.code, int) else 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    os._exit(status)


def run_service(name: str, command: Callable[..., None]) -> NoReturn:
    """Runs a program whose flags are the parameters of `command`."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    run_program(name, app)


def stop_signals() -> list[int]:
    """Those that ask a program to stop. Under nohup, a hang-up is not one of them."""
    ignores_hangup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if ignores_hangup else [signal.SIGHUP])]


def on_stop_signal(handle: Callable[[int], object]) -> None:
    """Calls `handle` on the main thread with each stop signal, when that thread next runs."""
    for number in stop_signals():
        signal.signal(number, lambda received, _: handle(received))


def exit_for_signal(number: int) -> NoReturn:
    sys.exit(128 + number)
