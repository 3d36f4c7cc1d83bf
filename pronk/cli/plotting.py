"""`pronk plot`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pronk.host.extras import needing_extra


def plot(
    runs: Annotated[
        list[str], Argument(metavar="RUN...", show_default=False, help="Run directories.")
    ],
    output: Annotated[
        Path, Option(metavar="FILE", help="The figure to write: a .png, .svg or .pdf.")
    ] = Path("curves.png"),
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
