"""The `pronk-learner` program."""

import sys
from typing import Annotated

from typer import Option

from pronk.cores import limit_threads, usable_cores
from pronk.service import flags
from pronk.service.address import Address
from pronk.service.allocator import lasting_objects, reuse_freed_memory
from pronk.service.program import exit_for_signal, on_stop_signal, run_service, start_logging
from pronk.service.security import Security
from pronk.service.security_flags import server_flags


@server_flags
def learner(
    security: Security,
    source: Annotated[
        str,
        Option(
            "--config",
            envvar="PRONK_CONFIG",
            metavar="WHAT",
            help="A preset, a YAML file, or - for standard input.",
        ),
    ],
    run_dir: Annotated[
        str,
        Option(
            envvar="PRONK_RUN_DIR",
            metavar="DIR",
            help="Where the run is kept and resumed: a folder, or a URL like s3://bucket/run.",
        ),
    ],
    overrides: Annotated[
        list[str] | None,
        Option("--set", envvar="PRONK_SET", metavar="KEY=VALUE", help="Changes one setting."),
    ] = None,
    weights: Annotated[
        str,
        Option(
            envvar="PRONK_WEIGHTS",
            metavar="[HOST:]PORT,...",
            help="The weight store, as the actors reach it too. Each IP address is a replica.",
        ),
    ] = "50052",
    wait_seconds: Annotated[
        float,
        Option(
            envvar="PRONK_WAIT_SECONDS",
            min=0,
            help="How long to wait for another learner to leave the run directory.",
        ),
    ] = 0,
    listen: flags.Listen = "50051",
    probes: flags.Probes = "",
    threads: flags.Threads = None,
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.INFO,
) -> None:
    """Trains on the chunks that actors send, until the run reaches a stop condition."""
    from pronk.config.loading import load_config, parse_config, parse_overrides
    from pronk.service.rpc import Listener

    start_logging(log_level)
    on_stop_signal(exit_for_signal)
    changes = parse_overrides(overrides or [])
    if source == "-":
        config = parse_config(sys.stdin.buffer.read(), "standard input", changes)
    else:
        config = load_config(source, changes)
    listener = Listener.parse(listen, security, probes)
    stores = [Address.parse(store.strip()) for store in weights.split(",")]
    limit_threads(threads or config.learner.threads or usable_cores())
    reuse_freed_memory()

    with lasting_objects():
        from pronk.runs.directory import RunDirectory
        from pronk.service.metrics import serve_metrics
        from pronk_learner.lifetime import run_learner

    serve_metrics(metrics)
    if signal_number := run_learner(config, RunDirectory(run_dir), listener, stores, wait_seconds):
        exit_for_signal(signal_number)


def main() -> None:
    run_service("pronk-learner", learner)
