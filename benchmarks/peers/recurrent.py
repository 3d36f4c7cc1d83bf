"""Pronk and PufferLib, taking turns with an LSTM on Gymnasium's vector CartPole.

Both have a layer of 128 and an LSTM of 128, 256 environments, unrolls of 64 steps, and one pass
in minibatches of 2,048. The speed leaves out the first fifth of the steps. The return is the mean
of the learning curve, so it shows how well each learns for its steps. PufferLib is built from its
source, which needs a C++ compiler.

python -m benchmarks.peers.recurrent --seeds 1 2 3
"""

import argparse
import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.peers.measuring import last_outcome
from benchmarks.peers.report import markdown_row
from benchmarks.peers.trainers import pufferlib
from benchmarks.suite.runs import Outcome, spread, train
from pronk.host.resources import usable_cpus

_ENVS = 256

Curve = Sequence[Sequence[float]]
"""Rows of seconds, steps and mean return."""


def pronk_curve(seed: int, steps: int) -> Curve:
    settings = f"stop.steps={steps}", f"metrics.return_window={_ENVS}"
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        train(str(Path(__file__).with_suffix(".yaml")), seed, run, *settings)
        lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [(x["seconds"], x["trained_steps"], x["return_mean"]) for x in lines if x["return_mean"]]


def summarize(curve: Curve, last_step: int) -> Outcome:
    seconds, steps, returns = np.transpose(curve)
    began, ended = np.interp([last_step / 5, steps[-1]], steps, seconds)
    even_returns = np.interp(np.linspace(0, last_step, 200), steps, returns)
    speed = (steps[-1] - last_step / 5) / (ended - began)
    return {"speed": speed, "mean": even_returns.mean(), "last": returns[-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    parser.add_argument("--steps", type=int, default=1_500_000)
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    args = parser.parse_args()

    peer = pufferlib()
    python = peer.python(args.home.absolute())
    outcomes = defaultdict(list)
    for seed in args.seeds:
        outcomes["Pronk"].append(summarize(pronk_curve(seed, args.steps), args.steps))
        given = {"seed": seed, "steps": args.steps, "envs": _ENVS, "threads": usable_cpus()}
        _, found = last_outcome(python, peer.driver, given, path="")
        outcomes[peer.name].append(summarize(found["curve"], args.steps))
    print("| trainer | trained steps/s | mean return | last return |\n" + "|---" * 4 + "|")
    for name, each in outcomes.items():
        print(markdown_row(name, *(spread(each, key) for key in ("speed", "mean", "last"))))


if __name__ == "__main__":
    main()
