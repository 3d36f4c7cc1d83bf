"""Runs a sweep's members as processes, which each train on CPUs of their own or on a cluster."""

import fcntl
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pronk.errors import InputError
from pronk.host.resources import usable_cpus
from pronk.launch.processes import (
    GRACE_SECONDS,
    ProcessGroup,
    Service,
    child_variables,
    pausing_together,
    wait_until,
)
from pronk.launch.sweeps.on_cluster import Remote
from pronk.runs.disk import file_errors

_LOG = "sweep.log"


class Workers:
    """Room for `jobs` runs at a time. They are stopped, with checkpoints, if this process dies."""

    def __init__(
        self, group: ProcessGroup, lock: IO[str], jobs: int, remote: Remote | None
    ) -> None:
        self.jobs, self._group, self._lock = jobs, group, lock
        self.running: dict[str, tuple[Service, list[int]]] = {}
        self._free_cpus, self._remote = _divide_cpus(jobs), remote

    def start(self, name: str, what: str, overrides: Mapping[str, Any], run_dir: Path) -> None:
        cpus = self._free_cpus.pop(0)
        order = {"what": what, "overrides": overrides, "run_dir": str(run_dir), "cpus": cpus}
        text = json.dumps({**order, "remote": self._remote}).encode()
        # It shares the lock, so that a new sweep waits until it has saved its checkpoint.
        service = self._group.start(
            name, "pronk.launch.sweeps.member", [], text, [self._lock.fileno()]
        )
        self.running[name] = service, cpus

    def stop(self, name: str) -> None:
        self.running[name][0].process.terminate()

    def ended(self) -> Iterator[tuple[str, str | None]]:
        """Yields the name of each run that has ended, with the cause if it failed."""
        for name, (service, cpus) in [*self.running.items()]:
            if (status := service.process.poll()) is not None:
                del self.running[name]
                self._free_cpus.append(cpus)
                yield name, service.cause_of_death() if status else None


@contextmanager
def working_in(folder: Path, jobs: int, remote: Remote | None) -> Iterator[Workers]:
    """Locks the sweep's folder. What the members print goes to its log."""
    with file_errors(f"write in {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        log = (folder / _LOG).open("a", buffering=1, encoding="utf-8")
    with log:
        if not wait_until(lambda: _try_lock(log), GRACE_SECONDS + 5):
            raise InputError(f"another sweep is running in {folder}")
        if remote:
            remote.begin(folder)

        def echo(text: str) -> None:
            print(text, file=log)
            if remote:  # A member may be saying why its pods are pending.
                print(text, file=sys.stderr)

        group = ProcessGroup(child_variables(Path.cwd()), echo)
        with pausing_together(group), closing(group):
            yield Workers(group, log, jobs, remote)


def _try_lock(file: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _divide_cpus(jobs: int) -> list[list[int]]:
    """Returns each job's CPUs, which are none where a process can't be held to some."""
    if not hasattr(os, "sched_getaffinity"):
        return [[] for _ in range(jobs)]
    cpus = sorted(os.sched_getaffinity(0))[: usable_cpus()]
    return [cpus[job::jobs] or [cpus[job % len(cpus)]] for job in range(jobs)]
