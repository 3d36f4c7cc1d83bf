"""Times untuned Pronk and tuned Stable-Baselines3 to each task's goal. It needs the `suite` extra.

python -m benchmarks.suite --seeds 11 12 13 14 15 --peer-seeds 1 2 3 --longer

The whole suite takes hours. Give the same --out again to go on where it stopped.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.suite.runs import count, once, run_longer, run_peer, run_pronk, spread
from benchmarks.suite.tasks import ALL, TASKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=ALL, default=[*TASKS], metavar="TASK")
    parser.add_argument("--seeds", nargs="*", type=int, default=[])
    parser.add_argument("--peer-seeds", nargs="*", type=int, default=[])
    parser.add_argument("--actors", type=int, help="set actors.count")
    parser.add_argument("--longer", action="store_true", help="also train three times as long")
    parser.add_argument("--out", type=Path, default=Path("runs", "suite"))
    args = parser.parse_args()
    if not (args.seeds or args.peer_seeds):
        parser.error("give --seeds, --peer-seeds or both")

    print("| task | reached | seconds | steps | peer reached | peer's seconds | sooner | held |")
    print("|---" * 8 + "|")
    every, ratios = [], []
    for name in args.tasks:
        folder, own, longer = args.out / name, [], []
        for seed in args.seeds:
            run = folder / f"pronk-{seed}"
            own.append(once(run, run_pronk, name, seed, run, args.actors))
            if args.longer and own[-1]["reached"]:
                copy, seconds = folder / f"longer-{seed}", 3 * own[-1]["seconds"]
                longer.append(once(copy, run_longer, name, seed, run, copy, seconds))
        peer = [once(folder / f"peer-{seed}", run_peer, name, seed) for seed in args.peer_seeds]
        every += own
        sooner = ""
        if peer and own:
            ratios.append(median(x["seconds"] for x in peer) / median(x["seconds"] for x in own))
            sooner = f"{ratios[-1]:.1f}"
        cells = [name, count(own, "reached"), spread(own, "seconds"), spread(own, "steps")]
        cells += [count(peer, "reached"), spread(peer, "seconds"), sooner, count(longer, "held")]
        print(f"| {' | '.join(cells)} |", flush=True)
    if every:
        print(f"\n{count(every, 'reached')} runs reached the goal.")
    if ratios:
        print(f"The geometric mean is {geometric_mean(ratios):.1f} times sooner.")


if __name__ == "__main__":
    main()
