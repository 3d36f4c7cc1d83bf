"""Runs this machine's ranks as child processes, and starts them all again when one is lost."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from pronk.config.loading import format_config
from pronk.config.run import Config
from pronk.errors import InputError, RunError
from pronk.local.processes import SECONDS_TO_CHECKPOINT, ProcessGroup, Service
from pronk.service.address import Address
from pronk.service.program import on_stop_signal

log = logging.getLogger(__name__)

_SECONDS_TO_AGREE = 10
_SHORT_LIFE_SECONDS = 60
_MOST_SHORT_LIVES = 5


def launch_ranks(
    config: Config | None, leader: Address, listen_host: str, count: int | None, threads: int
) -> int | None:
    """With a `config`, the first of them is the leader. Returns as `run_learner` does."""
    count = count or (config.learner.ranks if config else 1)
    if config and count > config.learner.ranks:
        raise InputError(f"--local-ranks is {count}, and learner.ranks only {config.learner.ranks}")
    if not leader.port:
        raise InputError("the other ranks need to know the leader's port, so it can't be 0")
    # Later flags win. Only the first has the ports that were asked for.
    first = ["--config=-"] if config else []
    other = [f"--join={leader}", f"--listen={Address(listen_host, 0)}", "--probes="]
    shared = f"--threads={max(1, threads // count)}"
    flags = [
        [*sys.argv[1:], *(other if i else first), shared, f"--local-rank={i}"] for i in range(count)
    ]
    return _keep_running(flags, format_config(config).encode() if config else b"")


def _keep_running(flags: Sequence[Sequence[str]], stdin: bytes) -> int | None:
    signals: list[int] = []
    on_stop_signal(signals.append)
    environment = {**os.environ, "LOCAL_WORLD_SIZE": str(len(flags))}
    short_lives = 0
    while not signals:
        start = time.monotonic()
        with closing(ProcessGroup(environment, partial(print, file=sys.stderr))) as group:
            ranks = [
                group.start(f"local rank {i}", "pronk_learner", own, b"" if i else stdin)
                for i, own in enumerate(flags)
            ]
            ended = _watch(ranks, signals)
        if not ranks[0].process.returncode:
            return None
        for rank in ended:
            if rank.process.returncode in (RunError.exit_status, InputError.exit_status):
                raise rank.error()
        if signals:
            break
        crashed = [rank for rank in ended if rank.process.returncode < 0]
        cause = (crashed or ended)[0].cause_of_death()
        is_short = time.monotonic() - start < _SHORT_LIFE_SECONDS
        short_lives = short_lives + 1 if crashed and is_short else 0
        if short_lives >= _MOST_SHORT_LIVES:
            raise RunError(f"ranks have crashed {short_lives} times in a row: {cause}")
        log.warning("starting the ranks again from the checkpoint: %s", cause)
    return signals[0]


def _watch(ranks: Sequence[Service], signals: Sequence[int]) -> list[Service]:
    """Gives the first time to checkpoint, and kills those that are left. Returns the others."""
    while not signals and all(rank.process.poll() is None for rank in ranks):
        time.sleep(0.05)
    if signals:
        ranks[0].process.terminate()
    with suppress(subprocess.TimeoutExpired):
        ranks[0].process.wait(SECONDS_TO_CHECKPOINT if signals else _SECONDS_TO_AGREE)
    ended = [rank for rank in ranks if rank.process.poll() is not None]
    for rank in ranks:
        rank.process.kill()
    return ended
