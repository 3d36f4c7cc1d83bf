"""Follows the log of a run's learner, from one pod to the next."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from pronk.cluster.tools import Cluster, Resource
from pronk.service.logs import entry_in

_EARLIER_LINES = 40


class LearnerLog:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None
        self._pod = self._latest = self._seen_until = ""
        self._has_read_all = False

    @property
    def is_open(self) -> bool:
        return self._process is not None

    @property
    def is_loading(self) -> bool:
        """Whether the log is open, and its first lines are yet to come."""
        return self.is_open and not self._latest

    def follow(self, pod: Resource) -> None:
        """Begins to read the pod's log if there is more of it, and goes on after a lost link."""
        name, containers = pod["metadata"]["name"], pod["status"].get("containerStatuses", [])
        if not containers or "waiting" in (state := containers[0]["state"]):
            return
        if name != self._pod:
            self.close()
            self._pod, self._latest, self._has_read_all = name, "", False
        if self.is_open or self._has_read_all:
            return
        self._seen_until, self._has_read_all = self._latest, "terminated" in state
        flags = "--follow", "--timestamps", f"--tail={_EARLIER_LINES}", "--container=learner"
        self._process = self._cluster.start_kubectl("logs", name, *flags)
        self._lines = SimpleQueue()
        threading.Thread(target=_read, args=(self._process, self._lines), daemon=True).start()

    def entries(self, seconds: float) -> Iterator[dict[str, Any]]:
        """Yields the lines that have come, after waiting up to `seconds` for the first.

        A line that is not one of Pronk's JSON entries has only a `message`.
        """
        with suppress(Empty):
            while (line := self._lines.get(timeout=seconds)) is not None:
                stamp, _, text = line.decode(errors="replace").rstrip().partition(" ")
                if stamp > self._seen_until:
                    self._latest = stamp
                    yield entry_in(text) or {"message": text}
                seconds = 0
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None


def _read(process: "subprocess.Popen[bytes]", lines: SimpleQueue[bytes | None]) -> None:
    with process:
        for line in process.stdout or ():
            lines.put(line)
    lines.put(None)
