"""`pronk compare`."""

import json
import sys
from typing import Annotated

from typer import Argument, Option

from pronk.errors import InputError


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
