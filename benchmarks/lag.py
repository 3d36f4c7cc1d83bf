"""V-trace on against off, with every step exactly 0 or 100 updates behind.

Actors use the newest weights, and the learner holds each batch back for that many updates. The two
algorithms have the same settings, and differ only in the correction.

python -m benchmarks.lag --figure lag.png
"""

import argparse
import time
from collections import deque
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

import pronk
from pronk.algorithms.a3c import A3C
from pronk.algorithms.a3c_config import A3CConfig
from pronk.algorithms.impala import Impala
from pronk.algorithms.impala_config import ImpalaConfig
from pronk.analysis.curves import Curve, read_curve
from pronk.config.loading import load_config
from pronk.config.section import Whole
from pronk.data.batch import Batch

PRESET = "discrete"
SETTINGS = {
    "env.id": "CartPole-v1",
    "model.activation": "relu",
    "actors": {"count": 1, "envs_per_actor": 16},
    "metrics.every_seconds": 0.2,
}
# RMSProp has a large epsilon, as in the IMPALA paper, so a step shrinks with its gradient. Adam
# would scale the gradient of stale steps back up, after V-trace had weighted them down.
ALGO = {"optimizer": "rmsprop", "rmsprop": {"eps": 0.1}, "max_grad_norm": 40, "lr": 3e-3}
LAGS = (0, 100)
SOLVED = 475


class OnConfig(ImpalaConfig):
    lag: Whole = 0


class OffConfig(A3CConfig):
    lag: Whole = 0


class _Late:
    """Makes one update for each batch, on the batch that came `lag` before it."""

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        held: deque[Batch] = vars(self).setdefault("_held", deque())
        held.append(batch)
        if len(held) > vars(self)["config"].lag:
            yield held.popleft()


class On(_Late, Impala):
    Config = OnConfig


class Off(_Late, A3C):
    Config = OffConfig


def main() -> None:
    from matplotlib.figure import Figure

    from pronk.analysis import plotting

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13, 14, 15])
    parser.add_argument("--steps", type=int, default=400_000)
    parser.add_argument("--out", type=Path, default=Path("runs", time.strftime("lag-%m%d-%H%M%S")))
    parser.add_argument("--figure", type=Path, default=Path("lag.png"))
    args = parser.parse_args()

    usual = load_config(PRESET, SETTINGS).algo.model_dump(include=set(A3CConfig.model_fields))
    shared = {**usual, **ALGO, "batch_steps": 256, "max_lag": 0}
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = dict(zip(LAGS, figure.subplots(1, len(LAGS), sharey=True), strict=True))
    print(f"| lag | V-trace | thousands of steps to {SOLVED} | mean return over the last quarter |")
    print("|---|---|---|---|")
    for lag, axes in panels.items():
        groups: dict[str, list[Curve]] = {"On": [], "Off": []}
        for name, seed in product(groups, args.seeds):
            algo = {**shared, "name": f"benchmarks.lag:{name}", "lag": lag}
            overrides = {**SETTINGS, "algo": algo, "seed": seed, "stop.steps": args.steps}
            run = args.out / f"{name}-{lag}-{seed}"
            pronk.train(PRESET, overrides, run, quiet=True)
            groups[name].append(read_curve(str(run), "return_mean"))
        for name, curves in groups.items():
            late = (fmean(c.values[c.axes["env_steps"] > 0.75 * args.steps]) for c in curves)
            solved, means = ", ".join(map(_solved_at, curves)), ", ".join(f"{x:.0f}" for x in late)
            print(f"| {lag} | {name.lower()} | {solved} | {means} |", flush=True)
        plotting.draw(axes, {f"V-trace {name.lower()}": x for name, x in groups.items()})
        axes.set_title(f"CartPole, {lag} updates behind")
    figure.axes[0].set_ylabel("return_mean")
    plotting.save(figure, args.figure)


def _solved_at(curve: Curve) -> str:
    steps = curve.axes["env_steps"][curve.values >= SOLVED]
    return f"{steps[0] / 1000:.0f}" if len(steps) else "never"


if __name__ == "__main__":
    main()
