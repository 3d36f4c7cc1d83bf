"""The comparison as Markdown tables and as a figure."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.limits import limit
from benchmarks.peers.measuring import Throughput
from benchmarks.peers.trainers import Settings
from pronk.analysis import plotting


class Comparison(NamedTuple):
    """The results for one workload, by trainer and by round."""

    work: str
    settings: Mapping[str, Settings]
    rounds: dict[str, list[Throughput]]
    costs: list[dict[str, float]]

    @property
    def speeds(self) -> dict[str, list[float]]:
        each = {name: [x.steps_per_second for x in xs] for name, xs in self.rounds.items()}
        return {**each, "the limit": [limit(costs) for costs in self.costs]}


def table(found: Comparison) -> str:
    rows = [[found.work, "trained steps/s", "each round", "GB", "settings"], ["---"] * 5]
    for name, speeds in found.speeds.items():
        if name in found.rounds:
            size = f"{median(x.gigabytes for x in found.rounds[name]):.2f}"
            about = [f"{key}={x}" for key, x in found.settings[name].items() if key != "work"]
        else:
            costs = {key: median(x[key] for x in found.costs) for key in found.costs[0]}
            size, about = "", [f"{key} {1e6 * x:.1f} µs" for key, x in costs.items()]
        each = ", ".join(f"{x:.0f}" for x in speeds)
        rows.append([name, f"{median(speeds):,.0f}", each, size, ", ".join(about)])
    return markdown(rows)


def race_table(times: Mapping[str, Sequence[float]]) -> str:
    rows = [["launch to 450", "seconds", "each seed"], ["---"] * 3]
    for name, each in times.items():
        rows.append([name, f"{median(each):.1f}", ", ".join(f"{x:.1f}" for x in each)])
    return markdown(rows)


def draw(comparisons: Sequence[Comparison], path: Path) -> None:
    figure = Figure(figsize=(11, 2.4), layout="constrained")
    panels = figure.subplots(1, len(comparisons), sharey=True, squeeze=False)[0]
    for axes, found in zip(panels, comparisons, strict=True):
        medians = {name: median(speeds) for name, speeds in reversed(found.speeds.items())}
        colours = [{"Pronk": "C0", "the limit": "0.85"}.get(name, "0.6") for name in medians]
        bars = axes.barh(list(medians), list(medians.values()), color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=2)
        axes.set(title=found.work, xlabel="trained steps/s", xticks=[], xmargin=0.25)
    plotting.save(figure, path)


def markdown(rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"{markdown_row(*row)}\n" for row in rows)


def markdown_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
