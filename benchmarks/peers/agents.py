"""Pronk's recipe and RLlib, taking turns on simple_spread. A step is one agent's action.

python -m benchmarks.peers.agents
"""

import argparse
import sys
from pathlib import Path
from statistics import median

from benchmarks.peers.measuring import throughput, tuned
from benchmarks.peers.trainers import RAY, Trainer

RLLIB = Trainer(
    "RLlib",
    "run_rllib_agents",
    (RAY, "mpe2<1.2", "pillow"),
    {"spread": [{"algorithm": name, "runners": 2, "envs": 16} for name in ("ppo", "appo")]},
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="seconds to time, after warm-up")
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    args = parser.parse_args()

    python = RLLIB.python(args.home.absolute())
    best = tuned(RLLIB, python, "spread", args.seconds)
    runs = {
        "Pronk": (Path(sys.executable), "run_pronk", {"work": "spread"}),
        f"RLlib's {best['algorithm'].upper()}": (python, RLLIB.driver, best),
    }
    speeds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(args.rounds):
        for name, run in runs.items():
            speeds[name].append(throughput(*run, args.seconds).steps_per_second)
    for name, found in speeds.items():
        print(f"{name}: {median(found):,.0f} steps/s ({min(found):,.0f}, {max(found):,.0f})")


if __name__ == "__main__":
    main()
