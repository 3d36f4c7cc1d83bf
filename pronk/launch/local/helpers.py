"""A helper is a child process that answers the launcher's requests.

A request names one of the child's methods, and its arguments and its answer are JSON. An error ends
the child, as it would end a service. This module loads nothing heavy, so that a helper can start
while the launcher is still importing.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil

from pronk.launch.output import echo_to_stderr
from pronk.launch.processes import (
    ProcessGroup,
    Service,
    Stopwatch,
    child_variables,
    pausing_together,
)

_POLL_SECONDS = 0.02


class Helper:
    """The launcher's side of the connection."""

    def __init__(self, group: ProcessGroup, service: Service, connection: Connection) -> None:
        self.group = group
        self.service = service
        self._connection = connection

    def tell(self, method: str, *arguments: Any) -> None:
        """Sends a request. If the child has died, whoever waits for it will find that out."""
        with suppress(OSError):
            self._connection.send_bytes(json.dumps([method, *arguments]).encode())

    def ask(self, method: str, *arguments: Any, seconds: float = math.inf) -> Any:
        """Returns the answer. It raises `EOFError` if the child dies, or else `TimeoutError`."""
        self.tell(method, *arguments)
        try:
            for spent in self._time_spent():
                if self._connection.poll(_POLL_SECONDS):
                    return json.loads(self._connection.recv_bytes())
                if spent > seconds:
                    break
            else:
                raise EOFError
        except (OSError, psutil.Error):
            raise EOFError from None
        self.service.process.kill()
        raise TimeoutError

    def _time_spent(self) -> Iterator[float]:
        """Yields the child's time so far for as long as it lives, less its waits for a CPU."""
        child = psutil.Process(self.service.process.pid)
        stopwatch = Stopwatch()
        cpu_at_start = sum(child.cpu_times()[:2])
        asleep = 0.0
        elapsed = 0.0
        while self.service.process.poll() is None:
            yield asleep + sum(child.cpu_times()[:2]) - cpu_at_start
            earlier, elapsed = elapsed, stopwatch.seconds()
            if child.status() != psutil.STATUS_RUNNING:
                asleep += elapsed - earlier


@contextmanager
def helping(name: str, module: str, *flags: str) -> Iterator[Helper]:
    """Runs `module` as a helper, and afterwards ends every process in its group."""
    ours, theirs = Pipe()
    group = ProcessGroup(child_variables(Path.cwd()), echo_to_stderr, Path.cwd())
    with pausing_together(group), closing(group), ours:
        with theirs:
            descriptor = theirs.fileno()
            service = group.start(name, module, [*flags, str(descriptor)], b"", [descriptor])
        yield Helper(group, service, ours)


def connect_to_launcher() -> Connection:
    """Takes the child's end of the connection off its command line, which others may parse."""
    descriptor = int(sys.argv.pop())
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)


def answer_requests(launcher: Connection, methods: object) -> list[Any] | None:
    """Answers requests until `finish`, whose arguments it returns, or until the launcher goes."""
    while True:
        try:
            method, *arguments = json.loads(launcher.recv_bytes())
        except (EOFError, OSError):
            return None
        if method == "finish":
            return list(arguments)
        answer = getattr(methods, method)(*arguments)
        with suppress(OSError):
            launcher.send_bytes(json.dumps(answer).encode())
