"""Times untuned Pronk and tuned peers to each task's goal. It needs the `suite` extra.

python -m benchmarks.suite --seeds 11 12 13 14 15 --peer-seeds 1 2 3 --longer

The whole suite takes hours. Give the same --out again to go on where it stopped.
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.peers import trainers
from benchmarks.peers.report import markdown_row
from benchmarks.suite import rl_games_settings
from benchmarks.suite.runs import (
    CAP_SECONDS,
    Outcome,
    count,
    once,
    run_longer,
    run_peer,
    run_pronk,
    spread,
)
from benchmarks.suite.tasks import ALL, TASKS

_PEERS = {
    "sb3": ALL.keys(),
    "sbx": {name for name, task in ALL.items() if not task.settings.get("use_sde")},
    "rl_games": rl_games_settings.SETTINGS.keys(),
}
"""The tasks that each has settings for. SBX lacks gSDE, which the Zoo uses for one of them."""
_INSTALLED_APART = {"sbx": trainers.sbx, "rl_games": trainers.rl_games}


def _own_runs(task: str, args: argparse.Namespace) -> tuple[list[Outcome], list[Outcome]]:
    """Returns the runs to the goal, and those that go on from there."""
    own = []
    longer = []
    for seed in args.seeds:
        run = args.out / task / f"pronk-{seed}"
        own.append(once(run, run_pronk, task, seed, run, args.actors))
        if args.longer and own[-1]["reached"]:
            copy = run.with_name(f"longer-{seed}")
            longer.append(once(copy, run_longer, task, seed, run, copy, 3 * own[-1]["seconds"]))
    return own, longer


def _peer_runs(peer: str, task: str, cap: float, args: argparse.Namespace) -> list[Outcome]:
    if task not in _PEERS[peer] or not args.peer_seeds:
        return []
    python = Path(sys.executable)
    if peer in _INSTALLED_APART:
        python = _INSTALLED_APART[peer]().python(args.home.absolute())
    return [
        once(args.out / task / f"{peer}-{seed}", run_peer, python, f"run_{peer}", task, seed, cap)
        for seed in args.peer_seeds
    ]


def _seconds(outcomes: list[Outcome]) -> float:
    return float(median(x["seconds"] for x in outcomes))


def _cell(outcomes: list[Outcome]) -> str:
    return f"{spread(outcomes, 'seconds')}, {count(outcomes, 'reached')}" if outcomes else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=ALL, default=[*TASKS], metavar="TASK")
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    parser.add_argument("--peers", nargs="+", choices=_PEERS, default=[*_PEERS])
    parser.add_argument("--peer-seeds", nargs="*", type=int, default=[])
    parser.add_argument(
        "--patience", type=float, help="stop a peer at this many times Pronk's time"
    )
    parser.add_argument("--actors", type=int, help="set actors.count")
    parser.add_argument("--longer", action="store_true", help="also train three times as long")
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    parser.add_argument("--out", type=Path, default=Path("runs", "suite"))
    args = parser.parse_args()

    heading = (
        "task",
        "steps",
        "Pronk's seconds, and runs that reached",
        *args.peers,
        "sooner",
        "held",
    )
    print(markdown_row(*heading) + "\n" + "|---" * len(heading) + "|")
    ratios = []
    for task in args.tasks:
        own, longer = _own_runs(task, args)
        cap = args.patience * _seconds(own) if args.patience else CAP_SECONDS
        peers = [_peer_runs(peer, task, cap, args) for peer in args.peers]
        sooner = ""
        if any(peers):
            ratios.append(min(_seconds(runs) for runs in peers if runs) / _seconds(own))
            sooner = f"{ratios[-1]:.1f}"
        cells = spread(own, "steps"), _cell(own), *map(_cell, peers), sooner, count(longer, "held")
        print(markdown_row(task, *cells), flush=True)
    if ratios:
        print(f"\nPronk is {geometric_mean(ratios):.1f} times sooner than each task's best peer,")
        print("by the geometric mean. A peer that was stopped counts with the time that it had.")


if __name__ == "__main__":
    main()
