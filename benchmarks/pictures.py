"""Draws the README's curve of a run of `pong-cpu`.

python -m benchmarks.pictures runs/pong docs/figures/pong.png
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from pronk.analysis import plotting
from pronk.analysis.curves import read_curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("figure", type=Path)
    args = parser.parse_args()

    figure = Figure(figsize=(5, 2.1), layout="constrained")
    axes = figure.add_subplot(ylabel="mean score")
    plotting.draw(axes, {"pong-cpu": [read_curve(args.run, "return_mean")]})
    plotting.save(figure, args.figure)


if __name__ == "__main__":
    main()
