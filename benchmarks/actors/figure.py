"""Draws the time to a goal against the number of actors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks.suite.runs import Outcome
from pronk.analysis import plotting


def draw_times(outcomes: Mapping[tuple[str, int], Sequence[Outcome]], path: Path) -> None:
    """Takes the runs of each trainer and number of actors. A miss is drawn as a triangle."""
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="actors", ylabel="seconds to a return of 200")
    axes.set_title("LunarLander, with one simulator in each actor that waits 10 ms", size="medium")
    for number, trainer in enumerate(dict.fromkeys(name for name, _ in outcomes)):
        own = {actors: runs for (name, actors), runs in outcomes.items() if name == trainer}
        medians = [median(run["seconds"] for run in runs) for runs in own.values()]
        misses = not all(run["reached"] for runs in own.values() for run in runs)
        label = f"{trainer} (▲ was stopped short of the goal)" if misses else trainer
        axes.plot([*own], medians, color=f"C{number}", label=label)
        for actors, runs in own.items():
            for run in runs:
                marker = "o" if run["reached"] else "^"
                axes.plot(actors, run["seconds"], marker, color=f"C{number}")
    axes.set_xticks(sorted({actors for _, actors in outcomes}))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.minorticks_off()
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    plotting.save(figure, path)
