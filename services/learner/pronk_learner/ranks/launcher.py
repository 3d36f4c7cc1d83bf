"""Runs this machine's ranks as child processes, and starts them all again when one is lost."""

import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from pronk.errors import InputError, RunError
from pronk.launch.local.capacity import check_processes
from pronk.launch.processes import SECONDS_TO_CHECKPOINT, ProcessGroup, Service, pausing_together
from pronk.runs.directory import RunDirectory
from pronk.runs.resolving import Resolved
from pronk.runtime.address import Address
from pronk.runtime.program import on_stop_signal

log = logging.getLogger(__name__)

_SECONDS_TO_EXIT = 10
_MAX_STARTS_WITHOUT_PROGRESS = 5


class Launch(NamedTuple):
    """The ranks to run on this machine."""

    leader: Address
    listen_host: str
    ranks: int | None
    threads: int

    def lead(self, resolved: Resolved, run_dir: str) -> int | None:
        """Runs the leader and local followers. Returns None, or the signal that stopped them."""
        config = resolved.config
        count = self.ranks or config.learner.ranks
        if count > config.learner.ranks:
            raise InputError(
                f"--local-ranks is {count}, but learner.ranks is {config.learner.ranks}"
            )
        check_processes("--local-ranks" if self.ranks else "learner.ranks", count)
        if not self.leader.port:
            raise InputError("the other ranks need to know the leader's port, so it can't be 0")
        directory = RunDirectory(run_dir)
        newest, starts_without_progress = directory.checkpoints.names()[-1:], 0

        def restarting(cause: str) -> None:
            nonlocal newest, starts_without_progress
            before, newest = newest, directory.checkpoints.names()[-1:]
            starts_without_progress = starts_without_progress + 1 if newest == before else 0
            if starts_without_progress >= _MAX_STARTS_WITHOUT_PROGRESS:
                raise RunError(
                    f"the ranks were lost {starts_without_progress} times with no checkpoint: "
                    f"{cause}"
                )

        flags = self._flags(count, first=["--config=-"])
        signal_number = _keep_running(flags, resolved.for_learner().encode(), restarting)
        if signal_number is None and directory.result() is None:
            raise RunError(
                f"a rank exited before the run had finished, with no result in {run_dir}"
            )
        return signal_number

    def follow(self) -> int | None:
        """Runs followers only. They restart without limit, since the leader decides to give up."""
        check_processes("--local-ranks", self.ranks or 1)
        return _keep_running(self._flags(self.ranks or 1, first=[]), b"", lambda _: None)

    def _flags(self, count: int, first: list[str]) -> list[list[str]]:
        """Returns each rank's flags. Later flags win, and only the first rank keeps the ports."""
        other = [f"--join={self.leader}", f"--listen={Address(self.listen_host, 0)}", "--probes="]
        threads = f"--threads={max(1, self.threads // count)}"
        return [
            [*sys.argv[1:], *(other if i else first), threads, f"--local-rank={i}"]
            for i in range(count)
        ]


def _keep_running(
    flags: Sequence[Sequence[str]], stdin: bytes, restarting: Callable[[str], None]
) -> int | None:
    """Runs the ranks, and restarts them all if one is lost. Returns the stop signal, if any."""
    signals: list[int] = []
    on_stop_signal(signals.append)
    environment = {**os.environ, "LOCAL_WORLD_SIZE": str(len(flags))}
    while not signals:
        group = ProcessGroup(environment, _echo)
        with pausing_together(group), closing(group):
            ranks = [
                group.start(f"local rank {i}", "pronk_learner", own, b"" if i else stdin)
                for i, own in enumerate(flags)
            ]
            ended = _watch(ranks, signals)
        for rank in ended:
            if rank.process.returncode in (RunError.exit_status, InputError.exit_status):
                raise rank.error()
            if not rank.process.returncode:
                return None
        if not signals:
            cause = min(ended, key=lambda rank: rank.process.returncode).cause_of_death()
            restarting(cause)
            log.warning("starting the ranks again from the checkpoint: %s", cause)
    return signals[0]


def _echo(line: str) -> None:
    """Prints a line in a single write, so that two ranks' lines can't interleave."""
    sys.stderr.write(f"{line}\n")


def _watch(ranks: Sequence[Service], signals: Sequence[int]) -> list[Service]:
    """Waits for a signal or for a rank to exit, and returns the ranks that exited unkilled.

    The first rank gets time to save a checkpoint, and then any that remain are killed.
    """
    while not signals and all(rank.process.poll() is None for rank in ranks):
        time.sleep(0.05)
    if signals:
        ranks[0].process.terminate()
    ranks[0].wait(SECONDS_TO_CHECKPOINT if signals else _SECONDS_TO_EXIT)
    ended = [rank for rank in ranks if rank.process.poll() is not None]
    for rank in ranks:
        rank.process.kill()
    return ended
