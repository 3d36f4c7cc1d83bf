"""Draws the runs that `benchmarks.solve` has left, with a panel for each task.

python -m benchmarks.curves runs/*/seed-* --figure algorithms.png
"""

import argparse
import math
from collections import defaultdict
from pathlib import Path

from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from pronk.analysis import plotting
from pronk.analysis.curves import Curve, read_curve
from pronk.config.algorithms import BUILT_IN
from pronk.runs.directory import RunDirectory

COLUMNS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--figure", type=Path, default=Path("algorithms.png"))
    args = parser.parse_args()

    tasks: defaultdict[str, defaultdict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for run in args.runs:
        config = RunDirectory(run).config()
        task = config.env.id.rpartition(":")[2]
        tasks[task][config.algo.name].append(read_curve(run, "return_mean"))
    rows = math.ceil(len(tasks) / COLUMNS)
    figure = Figure(figsize=(11, 3.2 * rows), layout="constrained")
    for number, (task, groups) in enumerate(tasks.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, number, title=task, ylabel="return_mean")
        axes.set_prop_cycle(color=[to_hex(f"C{[*BUILT_IN, name].index(name)}") for name in groups])
        plotting.draw(axes, groups)
    plotting.save(figure, args.figure)


if __name__ == "__main__":
    main()
