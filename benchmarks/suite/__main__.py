"""Times untuned Pronk and tuned Stable-Baselines3 to each task's goal. It needs the `suite` extra.

python -m benchmarks.suite --seeds 11 12 13 14 15 --peer-seeds 1 2 3 --longer

The whole suite takes hours. Give the same --out again to go on where it stopped.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.suite.runs import Outcome, run_longer, run_peer, run_pronk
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
            own.append(_once(run, run_pronk, name, seed, run, args.actors))
            if args.longer and own[-1]["reached"]:
                copy, seconds = folder / f"longer-{seed}", 3 * own[-1]["seconds"]
                longer.append(_once(copy, run_longer, name, seed, run, copy, seconds))
        peer = [_once(folder / f"peer-{seed}", run_peer, name, seed) for seed in args.peer_seeds]
        every += own
        sooner = ""
        if peer and own:
            ratios.append(median(x["seconds"] for x in peer) / median(x["seconds"] for x in own))
            sooner = f"{ratios[-1]:.1f}"
        cells = [name, _count(own, "reached"), _spread(own, "seconds"), _spread(own, "steps")]
        cells += [_count(peer, "reached"), _spread(peer, "seconds"), sooner, _count(longer, "held")]
        print(f"| {' | '.join(cells)} |", flush=True)
    if every:
        print(f"\n{_count(every, 'reached')} runs reached the goal.")
    if ratios:
        print(f"The geometric mean is {geometric_mean(ratios):.1f} times sooner.")


def _once(run: Path, make: Callable[..., Outcome], *arguments: object) -> Outcome:
    """Returns a run's saved outcome, and first makes the run if it has none."""
    if not (file := run.with_suffix(".json")).exists():
        shutil.rmtree(run, ignore_errors=True)
        run.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(make(*arguments)))
    outcome: Outcome = json.loads(file.read_text())
    return outcome


def _count(outcomes: list[Outcome], key: str) -> str:
    return f"{sum(x[key] for x in outcomes)} of {len(outcomes)}" if outcomes else ""


def _spread(outcomes: list[Outcome], key: str) -> str:
    values = [x[key] for x in outcomes]
    return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})" if values else ""


if __name__ == "__main__":
    main()
