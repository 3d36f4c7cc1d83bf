"""Pronk, RLlib, Sample Factory and Stable-Baselines3, taking turns on the same work.

Each batch is 512 steps, trained once: Pong at 84x84 with the Nature network, or CartPole with two
tanh layers of 256. `solve` is the time from launch to a mean return of 450 on CartPole. It needs
Linux, `unshare` and `ip`.

python -m benchmarks.peers --figure peers.png
"""

import argparse
from collections import defaultdict
from pathlib import Path

from benchmarks.limits import bare_costs
from benchmarks.peers import report
from benchmarks.peers.measuring import seconds_to_solve, throughput, tuned
from benchmarks.peers.trainers import TRAINERS
from pronk.host.allocator import reuse_freed_memory

WORKS = ("pong", "cartpole", "cartpole-python", "solve")


def compare(work: str, pythons: dict[str, Path], args: argparse.Namespace) -> report.Comparison:
    trainers = [trainer for trainer in TRAINERS if trainer.name in pythons]
    best = {x.name: tuned(x, pythons[x.name], work, args.tuning_seconds) for x in trainers}
    found = report.Comparison(work, best, defaultdict(list), [])
    seconds = args.seconds * (2 if work == "pong" else 1)  # Its batches take a second or two.
    for _ in range(args.rounds):
        found.costs.append(bare_costs(work))
        for name, driver, *_ in trainers:
            found.rounds[name].append(throughput(pythons[name], driver, best[name], seconds))
    return found


def race(pythons: dict[str, Path], rounds: int) -> dict[str, list[float]]:
    racers = [x for x in TRAINERS if x.name in pythons and x.driver in ("run_pronk", "run_sb3")]
    times = defaultdict(list)
    for seed in range(21, 21 + rounds):
        for name, driver, *_ in racers:
            times[name].append(seconds_to_solve(pythons[name], driver, seed))
    return times


def main() -> None:
    names = [trainer.name for trainer in TRAINERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--trainers", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="seconds to time, after warm-up")
    parser.add_argument(
        "--tuning-seconds",
        type=float,
        default=8,
        help="seconds to try each setting for; 0 uses the first setting",
    )
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    parser.add_argument("--figure", type=Path, default=Path("peers.png"))
    args = parser.parse_args()

    reuse_freed_memory()  # Otherwise page faults would lower the measured upper bound.
    pythons = {x.name: x.python(args.home.absolute()) for x in TRAINERS if x.name in args.trainers}
    comparisons = []
    for work in args.works:
        if work == "solve":
            print(report.race_table(race(pythons, args.rounds)), flush=True)
        else:
            comparisons.append(compare(work, pythons, args))
            print(report.table(comparisons[-1]), flush=True)
            report.draw(comparisons, args.figure)


if __name__ == "__main__":
    main()
