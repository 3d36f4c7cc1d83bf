"""`pronk train`, and `pronk config` and `pronk presets`, which show what it would train."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Option

from pronk.cli.arguments import Overrides, What
from pronk.host.resources import limit_threads
from pronk.runtime.flags import server_flags
from pronk.runtime.program import exit_on_first_signal
from pronk.runtime.security import Security

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # Imports make many objects, and little garbage.


@server_flags
def train(
    security: Security,
    what: What,
    overrides: Overrides = None,
    run_dir: Annotated[
        str | None,
        Option(
            metavar="DIR",
            show_default="a new one under runs/",
            help="Where to keep the run: a folder, or a URL like s3://bucket/run. "
            "If it already holds a run, that run is resumed.",
        ),
    ] = None,
    resume_from: Annotated[
        str | None,
        Option(
            metavar="CHECKPOINT",
            show_default="the newest",
            help="Rewind the run to this checkpoint: best, or a checkpoint's name.",
        ),
    ] = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            show_default=False,
            help="Accept actors from other machines at this address. The weight store uses the "
            "next port; with port 0, both are free ones. The TLS flags apply only with this "
            "option.",
        ),
    ] = None,
    advertise: Annotated[
        str | None,
        Option(
            metavar="HOST",
            show_default=False,
            help="With --listen, the host name or IP address by which actors reach this machine.",
        ),
    ] = None,
    address_file: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            show_default=False,
            help="Write the learner's address to this file, for a script that starts actors.",
        ),
    ] = None,
    metrics_port: Annotated[
        int | None,
        Option(
            min=1,
            max=65535,
            show_default="free ports",
            help="The port for the learner's Prometheus metrics. "
            "The weight store and the actors use the ports that follow it.",
        ),
    ] = None,
) -> None:
    """Train with a learner, a weight store and actors on this machine."""
    exit_on_first_signal()

    from pronk.launch.local.request import Request
    from pronk.launch.local.training import launch

    def make_request() -> Request:
        from pronk.config.loading import parse_overrides

        options = run_dir, resume_from, listen, advertise, security, metrics_port
        return Request(what, parse_overrides(overrides or []), *options, address_file=address_file)

    limit_threads(1)  # BLAS's idle threads spin when they start. Each service sets its own limit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    print(*launch(make_request).lines(), sep="\n")


def config(what: What, overrides: Overrides = None) -> None:
    """Validate a config and print it as YAML, with all defaults filled in."""
    from pronk.launch.local.probe import probing

    with probing() as probe:
        from pronk.config.loading import format_config, parse_overrides
        from pronk.runs.resolving import resolve_config

        resolved, _ = resolve_config(what, parse_overrides(overrides or []), probe)
    print(format_config(resolved), end="")


def presets() -> None:
    """List the presets."""
    from pronk.config import loading

    descriptions = loading.presets()
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        print(f"{name:{width}}  {description}")
