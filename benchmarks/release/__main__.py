"""This tree and a git ref of Pronk, taking turns on the same work with the same interpreter.

`pong` and both CartPoles are the work of `benchmarks.peers`. `pong-float32` has no bfloat16, and
Sample Factory runs beside it. `small` is PPO with two layers of 64, and 4 passes in minibatches of
256. The `learn-` rows train a preset to its goal, with a new seed in each round; Pong's goal is a
score of 0. `commands` times short runs, evaluation, export and `predict`, and `wide` measures
the memory for a long observation. `speed` stands for all rows that don't learn, and `learning` for
the others but Pong. It needs Linux, `unshare` and `ip`.

python -m benchmarks.release 6b26cb8 --rows speed
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.peers.measuring import throughput, tuned
from benchmarks.peers.report import markdown
from benchmarks.peers.trainers import TRAINERS
from benchmarks.release.rows import LEARNED, ROWS, SPEED, TIMED, Figures
from benchmarks.release.trees import THIS_TREE, checked_out, prepared

GROUPS = {"speed": [*TIMED], "learning": [*LEARNED]}
OURS = "this tree"

Contender = Callable[[int], Figures]
"""Runs once with a seed."""


def contenders(
    row: str, paths: Mapping[str, str], args: argparse.Namespace
) -> dict[str, Contender]:
    measure, settings = ROWS[row]
    seconds = args.seconds * (2 if "pong" in row else 1)  # Its batches are few.
    extra = {OURS: dict(x.split("=", 1) for x in args.set), args.ref: {}}
    if row == "pong-float32":  # Actors that run in torch take `auto` to mean bfloat16.
        extra[args.ref]["actors.precision"] = "float32"

    def pronk(name: str, seed: int) -> Figures:
        return measure({**settings, **extra[name], "seed": seed}, paths[name], seconds)

    found: dict[str, Contender] = {name: partial(pronk, name) for name in paths}
    if row == "pong-float32" and not args.without_peer:
        peer = next(trainer for trainer in TRAINERS if trainer.name == "Sample Factory")
        python = peer.python(args.home.absolute())
        best = tuned(peer, python, "pong", args.tuning_seconds)
        found[peer.name] = lambda _: {
            SPEED: throughput(python, peer.driver, best, seconds).steps_per_second
        }
    return found


def compare(row: str, each: Mapping[str, Contender], seeds: range) -> Iterator[list[str]]:
    """Yields the table's lines. The order is reversed in every other round, to cancel drift."""
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        for name in reversed([*each]) if seed % 2 else each:
            figures = each[name](seed)
            shown = ", ".join(f"{_number(x)} {figure}" for figure, x in figures.items())
            print(f"{row}, {name}, seed {seed}: {shown}", file=sys.stderr)
            for figure, value in figures.items():
                results[figure][name].append(value)
    for figure, values in results.items():
        ours = values.pop(OURS)
        for name, theirs in sorted(values.items()):
            ratio = f"{median(ours) / median(theirs):.2f}"
            yield [row, figure, _summary(ours), name, _summary(theirs), ratio]


def _summary(values: list[float]) -> str:
    return f"{_number(median(values))} ({_number(min(values))} to {_number(max(values))})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ref", help="the git ref to compare with")
    parser.add_argument("--rows", nargs="+", choices=[*GROUPS, *ROWS], default=[*GROUPS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument(
        "--seconds", type=float, default=6, help="seconds to time after warm-up, doubled for Pong"
    )
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="KEY=VALUE", help="settings for this tree alone"
    )
    parser.add_argument("--without-peer", action="store_true", help="leave out Sample Factory")
    parser.add_argument(
        "--tuning-seconds",
        type=float,
        default=8,
        help="seconds to try each of Sample Factory's settings for; 0 uses the first setting",
    )
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    args = parser.parse_args()
    if args.rounds < 1 or not all("=" in setting for setting in args.set):
        parser.error("--rounds must be at least 1, and each --set must be KEY=VALUE")

    seeds = range(args.first_seed, args.first_seed + args.rounds)
    with checked_out(args.ref) as release:
        paths = {OURS: prepared(THIS_TREE), args.ref: prepared(release)}
        header = ["work", "figure", f"{OURS}: median (range)", "against", "its median", "ratio"]
        print(markdown([header, ["---"] * len(header)]), end="")
        for row in (row for name in args.rows for row in GROUPS.get(name, [name])):
            lines = compare(row, contenders(row, paths, args), seeds)
            print(markdown(lines), end="", flush=True)


if __name__ == "__main__":
    main()
