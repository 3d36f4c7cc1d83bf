"""Results as Python callers get them: dicts that also have attributes, and show in a notebook."""

import html
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pronk.runs.directory import RunDirectory
from pronk.runs.reading import lasting_records
from pronk.runs.summary import format_return

_CURVE_SIZE = 420, 120
_MAX_CURVE_POINTS = 400


class Record(dict[str, Any]):
    """A dict whose keys are attributes too."""

    _shown: tuple[str, ...] = ()
    """The beginnings of the keys that a notebook shows."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r}, only {', '.join(self)}")
        return self[name]

    def _repr_html_(self) -> str:
        keys = dict.fromkeys(key for start in self._shown for key in self if key.startswith(start))
        rows = (
            f"<tr><th>{html.escape(key)}</th><td>{html.escape(_text(self[key]))}</td></tr>"
            for key in keys
            if self[key] is not None
        )
        return f"<table>{''.join(rows)}</table>"


class Report(Record):
    """What `pronk.evaluate` returns, which is what `pronk eval --json` prints."""

    _shown = (
        "checkpoint",
        "episodes",
        "return_",
        "success_rate",
        "win_rate",
        "info_",
        "cut_episodes",
    )


class Result(Record):
    """What `pronk.train` returns: the contents of result.json, with `run_dir` added."""

    _shown = (
        *("run_dir", "stopped_by", "return_mean", "success_rate", "eval_return_mean", "info_"),
        *("rating", "win_rate", "env_steps", "episodes", "updates", "seconds"),
    )

    def __init__(self, values: Mapping[str, Any], location: str | os.PathLike[str]) -> None:
        """`location` is the run directory in a form that outlasts a change of working directory."""
        super().__init__(values)
        self._location = location

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The run's metrics lines, oldest first, as `pandas.DataFrame` takes them."""
        return RunDirectory(self._location).lasting_metrics()

    def _repr_html_(self) -> str:
        return super()._repr_html_() + _curve(lasting_records(self._location, "metrics"))


def _curve(lines: Iterable[Mapping[str, Any]]) -> str:
    """Draws the mean return against steps as SVG, or returns "" if there is only one point."""
    points = [(x["env_steps"], x["return_mean"]) for x in lines if x.get("return_mean") is not None]
    if len(points) < 2:
        return ""
    steps, returns = zip(*points[:: len(points) // _MAX_CURVE_POINTS + 1], strict=True)
    (width, height), low, high = _CURVE_SIZE, min(returns), max(returns)
    line = " ".join(
        f"{width * step / steps[-1]:.1f},{height * (high - value) / (high - low or 1):.1f}"
        for step, value in zip(steps, returns, strict=True)
    )
    return (
        f'<svg width="{width}" height="{height}" style="overflow: visible"><polyline '
        f'points="{line}" fill="none" stroke="steelblue" stroke-width="2"/></svg><p>The mean '
        f"return, from {format_return(low)} to {format_return(high)}, over {steps[-1]:,} steps.</p>"
    )


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_text, value))
    if isinstance(value, float):
        return format_return(value)
    return f"{value:,}" if isinstance(value, int) else str(value)
