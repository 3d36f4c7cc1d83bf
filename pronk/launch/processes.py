"""Child processes that can't outlive their parent."""

import math
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pronk.config.callables import objects_variables
from pronk.config.trust import PATH_VARIABLE, TRUST_VARIABLE
from pronk.errors import InputError, PronkError, RunError
from pronk.launch import reaper
from pronk.launch.output import Relay, Screen

_LONGEST_GAP_SECONDS = 2.0


class Stopwatch:
    """Measures time without pauses. Read it often, since a long gap is treated as a pause."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._read_at = time.monotonic()

    def seconds(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._seconds += min(self._read_at - before, _LONGEST_GAP_SECONDS)
        return self._seconds


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Returns whether the condition came true in time."""
    stopwatch = Stopwatch()
    while not condition():
        if (waited := stopwatch.seconds()) >= seconds:
            return False
        time.sleep(min(0.002 + waited / 10, 0.02))
    return True


GRACE_SECONDS = 15.0
SECONDS_TO_CHECKPOINT = 120

_NICENESS = 5
_SECONDS_TO_DRAIN = 1.0


class Service:
    """A running service process. Its output goes to `screen`, except for its final error."""

    def __init__(self, name: str, process: "subprocess.Popen[bytes]", screen: Screen) -> None:
        assert process.stdout
        self.name = name
        self.process = process
        self._relay = Relay(name, process.stdout, screen)

    def wait(self, seconds: float) -> bool:
        """Waits up to `seconds`, not counting pauses, and returns whether the process ended."""
        return wait_until(lambda: self.process.poll() is not None, seconds)

    def lower_priority(self) -> None:
        """Lets other processes go first when CPUs are scarce."""
        with suppress(OSError):
            niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS
            os.setpriority(os.PRIO_PROCESS, self.process.pid, niceness)

    def drain(self) -> None:
        """Shows an ended process's remaining output. Its children may keep the pipe open."""
        wait_until(lambda: self._relay.is_done, _SECONDS_TO_DRAIN)
        self._relay.release(has_died=True)

    def cause_of_death(self) -> str:
        status = self.process.wait()
        self.drain()
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by signal {-status}"
            with suppress(ValueError):
                how += f" ({signal.Signals(-status).name})"
        return self._relay.final_error or f"the {self.name} {how}"

    def error(self) -> PronkError:
        """Returns the cause of death as the type of error that the exit status stands for."""
        cause = self.cause_of_death()
        return (InputError if self.process.wait() == InputError.exit_status else RunError)(cause)


class ProcessGroup:
    """Services in their own process group, which a reaper process ends when this one exits."""

    def __init__(
        self,
        environment: Mapping[str, str],
        echo: Callable[[str], None],
        folder: Path | None = None,
    ) -> None:
        """`folder` is the services' working directory."""
        self._mark = f"PRONK_GROUP_{secrets.token_hex(8)}"
        self.variables = {**environment, self._mark: "1"}
        self.echo = echo
        """Shows a line of the services' output."""
        self._screen = Screen(lambda text: self.echo(text))
        self._is_closed = False
        self._folder = folder
        self._services: list[Service] = []
        watched, self._held = os.pipe()
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, str(watched), str(GRACE_SECONDS), self._mark],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[watched],
            process_group=0,
        )
        os.close(watched)

    def start(
        self,
        name: str,
        module: str,
        flags: Sequence[str],
        stdin: bytes = b"",
        descriptors: Sequence[int] = (),
    ) -> Service:
        process = subprocess.Popen(
            # With -P, a file in the working directory can't stand in for a library.
            [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", module, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self._folder,
            env=self.variables,
            pass_fds=[self._held, *descriptors],
            process_group=self._reaper.pid,
        )
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(stdin)
        self._services = self._running()
        self._services.append(service := Service(name, process, self._screen))
        return service

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses the services and their descendants during the block. The reaper keeps running."""
        stopped: set[psutil.Process] = set()
        try:
            while new := reaper.members(self._reaper.pid, self._mark) - stopped:
                stopped |= new
                reaper.signal_all(new, signal.SIGSTOP)
            yield
        finally:
            reaper.signal_all(stopped, signal.SIGCONT)

    def close(self) -> None:
        """Ends all services with SIGTERM, then SIGKILL if needed, and waits for them."""
        assert self._reaper.stdin
        if self._is_closed:
            return
        self._is_closed = True
        os.close(self._held)
        with suppress(BrokenPipeError), self._reaper.stdin as orders:
            orders.write(b".")
            wait_until(lambda: not self._running(), GRACE_SECONDS)
            for service in self._services:
                service.process.kill()
            orders.write(b".")
        self._reaper.wait()
        for service in self._services:
            service.process.kill()  # In case the reaper was killed before it could be told.
            service.process.wait()
            service.drain()

    def _running(self) -> list[Service]:
        return [service for service in self._services if service.process.poll() is None]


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


def child_variables(folder: Path) -> dict[str, str]:
    """Returns a child's variables, which let it import from our `sys.path` and from `folder`."""
    # PRONK_ variables are for services started by hand, and would conflict with the flags.
    own = {name: x for name, x in os.environ.items() if not name.startswith("PRONK_")}
    # The paths are absolute, so that they hold after an environment has changed folder.
    paths = [str(folder / entry) for entry in map(str, [*sys.path, ""])]
    own[TRUST_VARIABLE] = os.environ.get(TRUST_VARIABLE, "")
    return own | objects_variables() | {PATH_VARIABLE: os.pathsep.join(paths)}
