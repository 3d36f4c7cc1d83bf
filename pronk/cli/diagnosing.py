"""`pronk diagnose`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from pronk.cli.arguments import Run
from pronk.errors import InputError
from pronk.host.cpus import limit_threads
from pronk.host.extras import needing_extra
from pronk.service.program import host_environments, reserve_stdout


def diagnose(
    run: Run,
    output: Annotated[
        Path, Option(metavar="FILE", help="The figure to write: a .png, .svg or .pdf.")
    ] = Path("diagnosis.png"),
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
