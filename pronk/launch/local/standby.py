"""A learner's process that imports torch while the launcher is still planning the run.

That import is the longest part of a launch. This module loads nothing heavy, so the process can
start first. Its program is standby_child.py.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from pronk.launch.output import echo_to_stderr
from pronk.launch.processes import ProcessGroup, Service, child_variables, pausing_together


class Standby:
    """The waiting process, and the group that the run's other services will join."""

    def __init__(self, group: ProcessGroup, child: Service, connection: Connection) -> None:
        self.group = group
        self._child, self._connection = child, connection

    def gpus(self) -> list[str]:
        """Waits for torch to load, and returns the names of the GPUs that it can use."""
        try:
            self._connection.send_bytes(json.dumps({"ask": "gpus"}).encode())
            return list(json.loads(self._connection.recv_bytes()))
        except (EOFError, OSError):
            raise self._child.error() from None

    def become_learner(self, flags: Sequence[str], config: bytes) -> Service:
        """Runs the learner with the group's current variables, as `group.start` would."""
        order = {"flags": flags, "variables": self.group.variables, "stdin": config.decode()}
        with suppress(OSError):  # A process that has died is reported like any other service.
            self._connection.send_bytes(json.dumps(order).encode())
        return self._child

    def dismiss(self) -> None:
        self._child.process.kill()
        self._child.process.wait()


@contextmanager
def standing_by() -> Iterator[Standby]:
    """Yields a `Standby`, and afterwards ends every process in its group."""
    ours, theirs = Pipe()
    group = ProcessGroup(child_variables(Path.cwd()), echo_to_stderr, Path.cwd())
    with pausing_together(group), ours, closing(group):
        with theirs:
            flags = ["pronk_learner", str(number := theirs.fileno())]
            child = group.start("learner", f"{__name__}_child", flags, b"", [number])
        yield Standby(group, child, ours)
