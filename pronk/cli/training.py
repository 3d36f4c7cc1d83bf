"""`pronk train`, and `pronk config` and `pronk presets`, which show what it would train."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pronk.cli.arguments import Overrides, What
from pronk.host.resources import limit_threads
from pronk.remote import DEFAULT_PORT
from pronk.runtime.flags import server_flags
from pronk.runtime.program import exit_on_first_signal
from pronk.runtime.security import Security

if TYPE_CHECKING:
    from pronk.launch.local.planning import Request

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
    serve: Annotated[
        str | None,
        Option(
            metavar="[HOST:]PORT",
            show_default=DEFAULT_PORT,
            help="With env.id=remote, where to listen for clients. A port alone is on loopback.",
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
    total_actors: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            show_default="actors.count",
            help="With --listen, size the run for this many actors, here and on other machines.",
        ),
    ] = None,
) -> None:
    """Train with a learner, a weight store and actors on this machine."""
    exit_on_first_signal()

    from pronk.launch.local.training import launch

    def make_request() -> "Request":
        from pronk.config.loading import parse_overrides
        from pronk.launch.local.planning import Request

        options = run_dir, resume_from, listen, advertise, security, metrics_port
        changes = parse_overrides(overrides or [])
        return Request(
            what,
            changes,
            *options,
            address_file=address_file,
            total_actors=total_actors,
            serve=serve,
        )

    limit_threads(1)  # BLAS's idle threads spin when they start. Each service sets its own limit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    print(*launch(make_request).lines(), sep="\n")
    gc.freeze()  # Python's exit would otherwise search every object for garbage, several times.


def config(
    what: What,
    overrides: Overrides = None,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="List each setting that isn't a default, under the preset, rule, plan or "
            "override that set it.",
        ),
    ] = False,
) -> None:
    """Validate a config and print it as YAML, with the sizes that it would train with here."""
    from pronk.launch.local.probe import probing

    with probing() as probe:
        from pronk.config.loading import format_config, parse_overrides
        from pronk.host.gpus import count_usable_gpus, may_have_gpu
        from pronk.launch.local.planning import this_machine
        from pronk.recipes.recipe import explanation
        from pronk.runs.resolving import resolve_config

        resources = this_machine(lambda: may_have_gpu() and count_usable_gpus() > 0)
        resolved = resolve_config(what, parse_overrides(overrides or []), probe, resources)
    if explain:
        print(*explanation(resolved.config, resolved.recipe), sep="\n")
    else:
        print(format_config(resolved.config), end="")


def presets() -> None:
    """List the presets."""
    from pronk.config import loading

    descriptions = loading.presets()
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        print(f"{name:{width}}  {description}")
