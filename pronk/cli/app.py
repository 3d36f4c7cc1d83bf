"""The `pronk` program."""

from typing import Annotated

import typer

import pronk
from pronk.cli import configuring, evaluating, plotting, status, training
from pronk.service.program import run_program

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
app.command("train")(training.train)
app.command("eval")(evaluating.evaluate)
app.command("plot")(plotting.plot)
app.command("status")(status.status)
app.command("config")(configuring.config)
app.command("presets")(configuring.presets)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pronk {pronk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train reinforcement-learning agents. To start: pronk train cartpole"""


def main() -> None:
    run_program("pronk", app)
