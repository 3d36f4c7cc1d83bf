"""`pronk train`."""

import shlex
from typing import Annotated

from typer import Option

from pronk.cli.configuring import Overrides, What
from pronk.service.program import exit_for_signal, on_stop_signal


def train(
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
        what, changes, run_dir, resume_from=resume_from, metrics_port=metrics_port
    )
    print(f"Reached stop.{result['stopped_by']}: {summarize(result)}")
    print(f"To play it: pronk eval {shlex.quote(result['run_dir'])}")


def _stop(signal_number: int) -> None:
    on_stop_signal(lambda _: None)  # A second signal mustn't cut the checkpoint short.
    exit_for_signal(signal_number)
