"""Draws learning curves. It needs the `plot` extra."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pronk.analysis.curves import AXES, Curve, band
from pronk.analysis.history import History
from pronk.errors import InputError
from pronk.host.files import replacing

Groups = Mapping[str, Sequence[Curve]]

_LONGEST_LABEL = 200
_VITALS = (
    ["rating", "return_mean"], ["entropy", "epsilon"], ["kl", "value_mean"],
    ["explained_variance"], ["grad_norm"], ["policy_lag_mean"], ["steps_per_second"],
)  # fmt: skip
"""Each panel shows the first of its metrics that the run's algorithm logs."""


def plot(groups: Groups, metric: str, path: Path) -> None:
    """Saves a figure with two panels: the metric against steps, and against time."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, axis in zip(figure.subplots(1, len(AXES), sharey=True), AXES, strict=True):
        draw(axes, groups, axis)
    figure.axes[0].set_ylabel(metric, parse_math=False)
    save(figure, path)


def plot_vitals(history: History, problems: Sequence[str], path: Path) -> None:
    """Saves a figure with a panel for each vital statistic, and one for what looks wrong."""
    figure = Figure(figsize=(14, 6), layout="constrained")
    *panels, last = figure.subplots(2, 4).flat
    for axes, keys in zip(panels, _VITALS, strict=True):
        key = next((x for x in keys if len(history[x].values)), keys[-1])
        steps, values = history[key]
        axes.plot(steps, values, marker="." if len(values) < 30 else "")
        axes.set_title(key if len(values) else f"{key} (not logged)", fontsize="medium")
        axes.set_xlabel("env_steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    text = "\n\n".join(textwrap.fill(x, 42) for x in problems) or "Nothing looks wrong."
    last.text(0, 1, text, verticalalignment="top", parse_math=False)
    last.set_axis_off()
    save(figure, path)


def draw(axes: Axes, groups: Groups, axis: str = "env_steps") -> None:
    """Draws each group's mean as a line, in a band from its lowest run to its highest."""
    lines = []
    for curves in groups.values():
        positions, mean, low, high = band(curves, axis)
        lines += axes.plot(positions, mean, marker="o" if positions[0] == positions[-1] else "")
        axes.fill_between(positions, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    labels = [x if len(x) <= _LONGEST_LABEL else f"...{x[-_LONGEST_LABEL:]}" for x in groups]
    for text in axes.legend(lines, labels, fontsize="small").get_texts():
        text.set_parse_math(False)
    axes.set_xlabel(axis)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        try:
            figure.savefig(draft, format=path.suffix[1:].lower() or "png")
        except ValueError as error:
            raise InputError(f"can't write {path}: {error}") from None
