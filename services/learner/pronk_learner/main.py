"""The `pronk-learner` program."""

import asyncio
import sys
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Option

from pronk.errors import InputError
from pronk.host.allocator import lasting_objects, reuse_freed_memory
from pronk.host.resources import limit_threads, usable_cpus
from pronk.runtime import flags
from pronk.runtime.address import Address
from pronk.runtime.flags import server_flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import (
    ending_at_once,
    exit_for_signal,
    on_stop_signal,
    run_service,
)
from pronk.runtime.security import Security
from pronk_learner import PROGRAM
from pronk_learner import flags as learner_flags
from pronk_learner.ranks.address import RankAddress

if TYPE_CHECKING:
    from pronk.runs.resolving import Resolved


@server_flags
def learner(
    security: Security,
    source: learner_flags.Source = "",
    run_dir: learner_flags.RunDir = "",
    overrides: learner_flags.Overrides = None,
    resume_from: learner_flags.ResumeFrom = "",
    weights: learner_flags.Weights = "50052",
    lock_wait_seconds: learner_flags.LockWaitSeconds = 0,
    listen: flags.Listen = "50051",
    probes: flags.Probes = "",
    threads: flags.Threads = None,
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.INFO,
    log_format: flags.Form = flags.LogFormat.TEXT,
    join: learner_flags.Join = "",
    local_ranks: learner_flags.LocalRanks = None,
    advertise: learner_flags.Advertise = "",
    local_rank: Annotated[int | None, Option(hidden=True)] = None,
    watchers: Annotated[int, Option(hidden=True)] = 0,
) -> None:
    """Trains on the chunks that actors send, until the run reaches a stop condition."""
    from pronk.runtime.rpc import Listener

    start_logging(PROGRAM, log_level, log_format)
    on_stop_signal(exit_for_signal)
    listener = Listener.parse(listen, security, probes)
    stores = [Address.parse(store.strip()) for store in weights.split(",")]
    limit_threads(threads or usable_cpus())
    # This imports a user's algorithm, which may change the working directory.
    with chdir(Path.cwd()):
        resolved = None if join else _resolve(source, run_dir, overrides or [])
    config = resolved.config if resolved else None
    threads = threads or (config and config.learner.threads) or usable_cpus()
    is_single_rank = config is not None and config.learner.ranks == 1
    host = advertise or ("" if is_single_rank else listener.address.reachable_host())

    if local_rank is None and not is_single_rank:
        from pronk_learner.ranks.launcher import Launch

        leader = Address.parse(join) if join else listener.address._replace(host=host)
        if listener.address.is_loopback() and leader.resolve() and not leader.is_loopback():
            raise InputError(f"no other machine can reach {listener.address}; give --listen")
        launch = Launch(leader, listener.address.host, local_ranks, threads)
        _exit(launch.lead(resolved, run_dir) if resolved else launch.follow())

    limit_threads(threads)
    reuse_freed_memory()
    with lasting_objects():
        from pronk.runs.directory import RunDirectory
        from pronk.runtime.metrics import serve_metrics
        from pronk_learner.incarnation import Options, run_learner
        from pronk_learner.own_code import runs_only_own_code

    needs_teardown = config and is_single_rank and not runs_only_own_code(config)
    with nullcontext() if needs_teardown else ending_at_once(PROGRAM):
        if resolved is None:
            from pronk_learner.ranks.follower import FollowerRank

            follower = FollowerRank(
                Address.parse(join), listener, RankAddress(host, local_rank or 0)
            )
            _exit(asyncio.new_event_loop().run_until_complete(follower.run()))
        serve_metrics(metrics)
        options = Options(
            RunDirectory(run_dir), lock_wait_seconds, resume_from, listener, stores, host, watchers
        )
        _exit(run_learner(resolved.config, resolved.recipe, options))


def _exit(signal_number: int | None) -> NoReturn:
    if signal_number:
        exit_for_signal(signal_number)
    sys.exit(0)


def _resolve(source: str, run_dir: str, overrides: list[str]) -> "Resolved":
    from pronk.config.loading import parse_overrides
    from pronk.runs.resolving import resolve_for_learner

    if not (source and run_dir):
        raise InputError("give --config and --run-dir, or --join a learner that has them")
    return resolve_for_learner(source, parse_overrides(overrides), run_dir)


def main() -> None:
    run_service(PROGRAM, learner)
