"""Shows a run's progress: live on a terminal or in a notebook, and as plain lines anywhere else."""

import html
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.text import Text

from pronk.config.run import StopConfig
from pronk.runs.summary import CHECKING, format_duration, summarize, summarize_vitals

_ARRIVALS_FOR_SPEED = 5


def is_in_notebook() -> bool:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


class NotebookBar:
    """A progress bar with a line of text."""

    def __init__(self) -> None:
        self._handle: Any = sys.modules["IPython.display"].DisplayHandle()
        self._handle.display(_bundle("starting", None), raw=True)

    def update(self, text: str, fraction: float | None) -> None:
        self._handle.update(_bundle(text, fraction), raw=True)

    def close(self, text: str) -> None:
        """Leaves only the text, since a bar would suggest that the run is still going."""
        self._handle.update({"text/plain": text}, raw=True)


def _bundle(text: str, fraction: float | None) -> dict[str, str]:
    value = "" if fraction is None else f' value="{fraction:.3f}"'
    label = f'<span style="white-space: pre-wrap">{html.escape(text)}</span>'
    return {"text/plain": text, "text/html": f"<progress{value}></progress> {label}"}


class _Bar(Progress):
    """A progress bar with a second line, for the statistics of the updates."""

    vitals = ""

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        yield Text(f"  {self.vitals}", style="dim")


class SteadySpeed:
    """A slow run gets a chunk less often than a metrics line, so its speed spans several lines."""

    def __init__(self) -> None:
        self._arrivals: deque[Mapping[str, float]] = deque(maxlen=_ARRIVALS_FOR_SPEED)
        self._gap_at_steps = -1.0

    def of(self, line: Mapping[str, float]) -> float:
        if not self._arrivals or line["env_steps"] != self._arrivals[-1]["env_steps"]:
            self._arrivals.append(line)
        if not (line["steps_per_second"] or line.get(CHECKING)):
            self._gap_at_steps = line["env_steps"]
        first = self._arrivals[0]
        seconds = line["seconds"] - first["seconds"]
        steps = line["env_steps"] - first["env_steps"]
        has_gap = self._gap_at_steps >= first["env_steps"]
        return (
            steps / seconds if has_gap and steps > 0 and seconds > 0 else line["steps_per_second"]
        )


class Display:
    """The progress display, which writes to standard error."""

    def __init__(self, stop: StopConfig, quiet: bool) -> None:
        self.heading = ""
        """Shown once training has begun, so that an error during start-up is the only output."""
        self.stop = stop
        self._quiet = quiet
        self._console = Console(
            stderr=True, force_jupyter=False, markup=False, highlight=False, emoji=False
        )
        self._cell = NotebookBar() if is_in_notebook() and not quiet else None
        self._live = self._console.is_interactive and not (quiet or self._cell)
        self._bar = _Bar(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            console=self._console,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._shown = ""
        self._speed = SteadySpeed()
        self._last_line: Mapping[str, float] = {}
        if self._live:
            self._bar.start()
            self._console.show_cursor()  # Otherwise the shell would have no cursor after Ctrl-Z.

    def warn(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def say(self, text: str) -> None:
        if not self._quiet:
            self.warn(text)

    def show(self, line: Mapping[str, float]) -> None:
        """Shows the latest metrics line, which may be the same as last time."""
        if "steps_per_second" not in line:
            return
        if not self._shown:
            self.say(self.heading)
        line = {**line, "steps_per_second": self._speed.of(line)}
        summary, vitals, ending = summarize(line), summarize_vitals(line), ""
        if (left := seconds_left(self.stop, line)) is not None:
            bound = "at most " if self.stop.goals else ""
            ending = f"  {bound}{format_duration(left)} left"
        text = f"{summary}  {vitals}".rstrip() + ending
        total = None if left is None else line["seconds"] + left
        if self._cell:
            if text != self._shown:
                self._cell.update(text, line["seconds"] / total if total else None)
        elif self._live:
            self._bar.vitals, done = vitals, line["seconds"]
            self._bar.update(self._task, description=summary + ending, completed=done, total=total)
        elif text != self._shown and line.get("env_steps"):
            self.say(text)
        self._shown, self._last_line = text, line

    def close(self) -> None:
        if self._live:
            self._bar.stop()
        if self._cell:
            self._cell.close(summarize(self._last_line))


def seconds_left(stop: StopConfig, line: Mapping[str, float]) -> float | None:
    """Estimates the time until `stop.steps` or `stop.seconds`, at the current speed."""
    estimates = []
    if stop.seconds:
        estimates.append(stop.seconds - line["seconds"])
    if stop.steps and line["steps_per_second"]:
        estimates.append((stop.steps - line["env_steps"]) / line["steps_per_second"])
    return max(0.0, min(estimates)) if estimates else None
