"""Measures what `reproducible=true` costs, with runs that take turns with and without it.

python -m benchmarks.reproducible
"""

import argparse
import tempfile
from statistics import median
from typing import Any

import pronk

WORK: dict[str, tuple[str, dict[str, Any]]] = {
    "CartPole, IMPALA": ("cartpole", {"stop.steps": 400_000}),
    "Acrobot, IMPALA": ("discrete", {"env.id": "Acrobot-v1", "stop.steps": 100_000}),
    "Acrobot, PPO": ("general-ppo", {"env.id": "Acrobot-v1", "stop.steps": 60_000}),
    "Pong, IMPALA": ("pong-cpu", {"stop.steps": 25_000}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--actors", type=int, default=2)
    args = parser.parse_args()

    print("| work | usual steps/s | reproducible steps/s | ratio in each pair |\n|---|---|---|---|")
    for name, (preset, own) in WORK.items():
        settings = {**own, "actors.count": args.actors, "stop.return_mean": None}
        pairs = [
            [_speed(preset, {**settings, "reproducible": is_on}) for is_on in (False, True)]
            for _ in range(args.repeats)
        ]
        usual, exact = (median(speeds) for speeds in zip(*pairs, strict=True))
        ratios = ", ".join(f"{exact / usual:.2f}" for usual, exact in pairs)
        print(f"| {name} | {usual:,.0f} | {exact:,.0f} | {ratios} |", flush=True)


def _speed(preset: str, settings: dict[str, Any]) -> float:
    """Returns the trained steps per second, without the run's first fifth."""
    lines = {"metrics.every_steps": settings["stop.steps"] // 5, "metrics.every_seconds": 1e6}
    with tempfile.TemporaryDirectory() as folder:
        first, *_, last = pronk.train(preset, settings | lines, folder, quiet=True).metrics
    steps, seconds = (last[key] - first[key] for key in ("trained_steps", "seconds"))
    return float(steps / seconds)


if __name__ == "__main__":
    main()
