"""`pronk train`."""

import shlex
from typing import Annotated

from typer import Option

from pronk.cli.arguments import Overrides, What
from pronk.service.program import exit_for_signal, on_stop_signal
from pronk.service.security import Security
from pronk.service.security_flags import server_flags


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
            help="A folder, or a URL like s3://bucket/run. One that holds a run resumes it.",
        ),
    ] = None,
    resume_from: Annotated[
        str | None,
        Option(
            metavar="CHECKPOINT",
            show_default="the newest",
            help="Rewind the run to best, or to a checkpoint by name.",
        ),
    ] = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            show_default=False,
            help="Take actors from other machines there; the weight store has the next port. "
            "The TLS flags are for this.",
        ),
    ] = None,
    advertise: Annotated[
        str | None,
        Option(metavar="HOST", show_default=False, help="How they reach this machine."),
    ] = None,
    metrics_port: Annotated[
        int | None,
        Option(
            min=1,
            max=65000,
            show_default="any that are free",
            help="The learner's port for Prometheus; the weight store and actors take the next.",
        ),
    ] = None,
) -> None:
    """Train with a learner, a weight store and actors on this machine."""
    on_stop_signal(_stop)

    from pronk.config.loading import parse_overrides
    from pronk.local import training
    from pronk.runs.summary import summarize

    changes = parse_overrides(overrides or [])
    result = training.train(
        what,
        changes,
        run_dir,
        resume_from=resume_from,
        listen=listen,
        advertise=advertise,
        security=security,
        metrics_port=metrics_port,
    )
    print(f"Reached stop.{result['stopped_by']}: {summarize(result)}")
    print(f"To play it: pronk eval {shlex.quote(result['run_dir'])}")


def _stop(signal_number: int) -> None:
    on_stop_signal(lambda _: None)  # A second signal mustn't cut the checkpoint short.
    exit_for_signal(signal_number)
