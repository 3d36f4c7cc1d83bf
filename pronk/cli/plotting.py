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
        Path, Option(metavar="FILE", help="Where to draw: a .png, .svg or .pdf.")
    ] = Path("curves.png"),
    metric: Annotated[str, Option(metavar="KEY", help="Any key of metrics.jsonl.")] = "return_mean",
    as_csv: Annotated[bool, Option("--csv", help="Print the numbers, and draw nothing.")] = False,
    tensorboard: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            show_default=False,
            help="Write all metrics there as TensorBoard's event files, and draw nothing.",
        ),
    ] = None,
) -> None:
    """Draw learning curves. Runs that differ only by seed make one band."""
    if tensorboard:
        with needing_extra("tensorboard"):
            from pronk.runs.tensorboard import convert
        print(*(f"Wrote {folder}" for folder in convert(runs, tensorboard)), sep="\n")
        return

    from pronk.analysis import curves

    groups = curves.read_groups(runs, metric)
    if as_csv:
        curves.write_csv(groups, metric, sys.stdout)
        return
    with needing_extra("plot"):
        from pronk.analysis import plotting
    plotting.plot(groups, metric, output)
    print(f"Wrote {output}")
