"""How each of Pronk's programs starts and ends."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, TextIO

import typer

from pronk.errors import PronkError, StopSignal, is_from_user_code
from pronk.host.leftovers import adopt_descendants, end_descendants
from pronk.runtime.logs import print_final_error

_SECONDS_TO_EXIT = 3
_SECONDS_TO_STOP = 10


def run_program(name: str, app: typer.Typer) -> NoReturn:
    """Runs `app`. Any error ends it with its cause on the last line, and a status that isn't 0."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Pronk reports gRPC's failures itself.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text must come out in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    status = 0
    try:
        app(prog_name=name)
    except BaseException as error:
        status = _report(name, error)
    on_stop_signal(lambda number: None)  # It is exiting already, and must finish cleaning up.
    _flush()
    # Python's own exit waits for every thread that the user's code has left running.
    _exit_after(_SECONDS_TO_EXIT, status)
    sys.exit(status)


@contextmanager
def ending_at_once(name: str) -> Iterator[None]:
    """Exits the process when the block ends, without Python's teardown.

    That is slow, and might wait for lost peers. Only other people's code needs it.
    """
    status = 0
    try:
        yield
    except BaseException as error:
        status = _report(name, error)
    exit_now(status)


def exit_now(status: int) -> NoReturn:
    """Ends the process from any thread, without waiting for the others."""
    try:
        end_descendants()
        _flush()
    finally:
        os._exit(status)


def host_environments() -> None:
    """Prepares a program that runs environments, so that it can stop and leaves no process behind.

    A stop signal unwinds the main thread, which closes the environments.
    """
    host = os.getpid()

    def stop(number: int) -> None:
        if os.getpid() == host:  # A process that an environment forks inherits this handler.
            # An environment may swallow the exit, or hang. The alarm works without the GIL.
            _exit_after(_SECONDS_TO_STOP, 128 + number)
            signal.alarm(_SECONDS_TO_STOP + _SECONDS_TO_EXIT)
        exit_for_signal(number)

    adopt_descendants()
    on_stop_signal(stop)


def reserve_stdout() -> TextIO:
    """Returns standard output, and sends all that others write there to standard error.

    That includes native code and child processes, which would spoil a command's JSON.
    """
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="surrogateescape")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def run_service(name: str, command: Callable[..., None]) -> NoReturn:
    """Runs a program whose flags are the parameters of `command`."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    run_program(name, app)


def stop_signals() -> list[int]:
    """Returns the signals that ask a program to stop. Under nohup, SIGHUP is left out."""
    ignores_hangup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if ignores_hangup else [signal.SIGHUP])]


def on_stop_signal(handle: Callable[[int], object]) -> None:
    """Calls `handle` on the main thread with each stop signal, when that thread next runs."""
    for number in stop_signals():
        signal.signal(number, lambda received, _: handle(received))


def exit_on_first_signal() -> None:
    """Makes a stop signal unwind the main thread. A second mustn't cut a checkpoint short."""

    def stop(number: int) -> None:
        on_stop_signal(lambda _: None)
        exit_for_signal(number)

    on_stop_signal(stop)


def exit_for_signal(number: int) -> NoReturn:
    raise StopSignal(128 + number)


def _report(name: str, error: BaseException) -> int:
    """Prints why the program ends, unless the exit was intended, and returns its exit status."""
    if isinstance(error.__cause__, StopSignal):
        error = error.__cause__
    if isinstance(error, SystemExit) and not isinstance(error, StopSignal):
        error = _hidden_by_typer(error) or error
    if isinstance(error, SystemExit):
        is_intended = isinstance(error, StopSignal) or not is_from_user_code(error)
        if is_intended and isinstance(status := error.code or 0, int):
            return status
    print_final_error(name, error)
    return error.exit_status if isinstance(error, PronkError) else 1


def _hidden_by_typer(exiting: SystemExit) -> BaseException | None:
    """Returns the user's EOFError or BrokenPipeError that Typer mistook for a closed terminal."""
    error = exiting.__context__
    if isinstance(error, typer.Abort):
        error = error.__cause__
    if isinstance(error, EOFError | BrokenPipeError) and is_from_user_code(error):
        return error
    return None


def _exit_after(seconds: float, status: int) -> None:
    timer = threading.Timer(seconds, exit_now, [status])
    timer.daemon = True
    timer.start()


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):  # Its reader may have gone.
            stream.flush()
