"""Child processes that can't outlive their parent."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pronk.errors import InputError, PronkError, RunError
from pronk.service.logs import last_words_in, pass_on

GRACE_SECONDS = 15.0
SECONDS_TO_CHECKPOINT = 120


class Service:
    """One running service. Its output goes to `echo`, except for the line that it dies with."""

    def __init__(
        self, name: str, process: "subprocess.Popen[bytes]", echo: Callable[[str], None]
    ) -> None:
        self.name = name
        self.process = process
        self._last_words = ""
        self._reader = threading.Thread(target=self._relay, args=[echo], daemon=True)
        self._reader.start()

    def cause_of_death(self) -> str:
        self._reader.join(timeout=1)
        status = self.process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return self._last_words or f"the {self.name} {how}"

    def error(self) -> PronkError:
        """Of the kind that its exit status stands for."""
        cause = self.cause_of_death()
        return (InputError if self.process.wait() == InputError.exit_status else RunError)(cause)

    def _relay(self, echo: Callable[[str], None]) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            for raw in output:
                line = raw.decode(errors="replace").rstrip()
                if words := last_words_in(line):
                    self._last_words = words
                else:
                    echo(pass_on(self.name, line))


class ProcessGroup:
    """Services in a process group of their own, with a reaper that ends it when we go."""

    def __init__(self, environment: Mapping[str, str], echo: Callable[[str], None]) -> None:
        self._environment = environment
        self._echo = echo
        self._services: list[Service] = []
        watched, self._held = os.pipe()
        program = Path(__file__).with_name("reaper.py")
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", program, str(watched), str(GRACE_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[watched],
            process_group=0,
        )
        os.close(watched)

    def start(self, name: str, module: str, flags: Sequence[str], stdin: bytes = b"") -> Service:
        process = subprocess.Popen(
            # With -P, a file in the working directory can't stand in for a library.
            [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", module, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environment,
            pass_fds=[self._held],
            process_group=self._reaper.pid,
        )
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(stdin)
        self._services = [s for s in self._services if s.process.poll() is None]
        self._services.append(service := Service(name, process, self._echo))
        return service

    def close(self) -> None:
        """Returns once all have gone. Each gets SIGTERM, and SIGKILL if that isn't enough."""
        os.close(self._held)
        self._reaper.communicate()
        for service in self._services:
            service.process.kill()  # In case the reaper was killed before it could.
            service.process.wait()
