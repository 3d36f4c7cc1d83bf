"""`pronk compare`, `plot`, `diagnose` and `status`, which report on runs."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pronk.cli.arguments import Run
from pronk.errors import InputError
from pronk.host.extras import needing_extra
from pronk.host.resources import limit_threads
from pronk.launch.local.network import recall_token
from pronk.runtime.address import Address
from pronk.runtime.flags import client_flags
from pronk.runtime.program import host_environments, reserve_stdout
from pronk.runtime.security import Security

_Figure = Annotated[Path, Option(metavar="FILE", help="The figure to write: a .png, .svg or .pdf.")]


def compare(
    runs: Annotated[
        list[str],
        Argument(
            metavar="RUN...",
            show_default=False,
            help="Run directories, or folders of them such as a sweep's.",
        ),
    ],
    metric: Annotated[
        str | None,
        Option(
            metavar="KEY",
            show_default="return_mean, or win_rate in self-play",
            help="The metric to compare: any key of metrics.jsonl.",
        ),
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list of the rows.")] = False,
) -> None:
    """Compare runs' final results. Runs that differ only by seed make one row."""
    from pronk.analysis import comparing

    if as_csv and as_json:
        raise InputError("give either --csv or --json")
    rows = comparing.compare_runs(runs, metric)
    if as_csv:
        comparing.write_csv(rows, sys.stdout)
    else:
        print(json.dumps([x._asdict() for x in rows]) if as_json else comparing.format_table(rows))


def plot(
    runs: Annotated[
        list[str], Argument(metavar="RUN...", show_default=False, help="Run directories.")
    ],
    output: _Figure = Path("curves.png"),
    metric: Annotated[
        str | None,
        Option(
            metavar="KEY",
            show_default="return_mean, or win_rate in self-play",
            help="The metric to plot: any key of metrics.jsonl.",
        ),
    ] = None,
    as_csv: Annotated[
        bool, Option("--csv", help="Print the values as CSV instead of plotting.")
    ] = False,
    tensorboard: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            show_default=False,
            help="Write all metrics to DIR as TensorBoard event files instead of plotting.",
        ),
    ] = None,
) -> None:
    """Plot learning curves. Runs that differ only by seed are drawn as one band."""
    if tensorboard:
        with needing_extra("tensorboard"):
            from pronk.runs.tensorboard import convert
        print(*(f"Wrote {folder}" for folder in convert(runs, tensorboard)), sep="\n")
        return

    from pronk.analysis import curves

    metric = metric or curves.main_metric_of(runs[0])
    groups = curves.read_groups(runs, metric)
    if as_csv:
        curves.write_csv(groups, metric, sys.stdout)
        return
    with needing_extra("plot"):
        from pronk.analysis import plotting
    plotting.plot(groups, metric, output)
    print(f"Wrote {output}")


def diagnose(
    run: Run,
    output: _Figure = Path("diagnosis.png"),
    play: Annotated[
        bool,
        Option(help="If the goal was not reached, play the policy to see whether it needs memory."),
    ] = True,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what looks wrong with a run and what to try, and plot its vital statistics."""
    limit_threads(1)
    host_environments()
    output, stdout = output.absolute(), reserve_stdout()

    from pronk.analysis.diagnosis import diagnose_run
    from pronk.analysis.history import History

    history = History(run)
    diagnosis = diagnose_run(history, may_play=play)
    print(json.dumps(diagnosis.as_data()) if as_json else diagnosis.as_text(), file=stdout)
    stdout.flush()
    try:
        with needing_extra("plot"):
            from pronk.analysis.plotting import plot_vitals
    except InputError as error:
        print(f"There is no figure, because {error}", file=sys.stderr)
        return
    plot_vitals(history, [finding.problem for finding in diagnosis.findings], output)
    print(f"Wrote {output}", file=sys.stderr)


@client_flags
def status(
    security: Security,
    address: Annotated[
        str, Argument(envvar="PRONK_LEARNER", metavar="ADDRESS", help="The learner's [HOST:]PORT.")
    ] = "50051",
    wait_seconds: Annotated[
        float, Option(min=0, help="How many seconds to wait for the learner to answer.")
    ] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the progress of a live run, and what limits its speed."""
    from pronk.analysis.status import fetch_status, format_status

    learner = Address.parse(address)
    security = replace(security, token=security.token or recall_token(learner))
    report = fetch_status(learner, security, wait_seconds)
    print(json.dumps(report) if as_json else format_status(report))
