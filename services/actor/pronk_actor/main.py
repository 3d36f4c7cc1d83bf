"""The `pronk-actor` program."""

import signal
from typing import Annotated

from typer import Option

from pronk.cores import limit_threads, usable_cores
from pronk.service import flags
from pronk.service.address import Address
from pronk.service.allocator import reuse_freed_memory
from pronk.service.program import exit_for_signal, on_stop_signal, run_service, start_logging

_SECONDS_TO_CLOSE = 10


def actor(
    learner: Annotated[
        str, Option(envvar="PRONK_LEARNER", metavar="[HOST:]PORT", help="The learner's address.")
    ] = "50051",
    threads: flags.Threads = None,
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.INFO,
) -> None:
    """Steps environments for a learner, from which it gets all its settings, until the run ends."""
    address, threads = Address.parse(learner), threads or usable_cores()
    start_logging(log_level)
    on_stop_signal(_stop)
    limit_threads(threads)
    reuse_freed_memory()

    from pronk.service.metrics import serve_metrics
    from pronk_actor.loop import act

    serve_metrics(metrics)
    act(address, threads)


def _stop(signal_number: int) -> None:
    signal.alarm(
        _SECONDS_TO_CLOSE
    )  # Ends the process if an environment swallows the exit or hangs.
    exit_for_signal(signal_number)


def main() -> None:
    run_service("pronk-actor", actor)
