"""What slow actors cost: the throughput beside a slow one, and the steps lost to slow resets.

python -m benchmarks.uneven
"""

import argparse
import tempfile
import time
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import pronk
from pronk.runs.directory import RunDirectory

ALGORITHMS = ("impala", "appo", "dqn", "ppo", "a3c")

_ENVS = 32
_SLOWDOWN = 100


class Uneven(gymnasium.Env[Any, Any]):
    """Episodes that pay 1 at their end. The first environment of each actor sets its pace."""

    observation_space = Box(0, 1, (4,))
    action_space = Discrete(2)

    def __init__(
        self,
        env_index: int,
        step_seconds: float = 0,
        slow_seconds: float = 0,
        reset_seconds: float = 0,
    ) -> None:
        seconds = slow_seconds if env_index == 0 and slow_seconds else step_seconds
        self._step_seconds = 0 if env_index % _ENVS else seconds
        self._reset_seconds = 0 if env_index % _ENVS else reset_seconds
        self._length, self._steps = 500 + 7 * env_index, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._steps:
            time.sleep(self._reset_seconds)
        self._steps = 0
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> Any:
        if self._step_seconds:
            time.sleep(self._step_seconds)
        self._steps += 1
        is_over = self._steps == self._length
        return np.zeros(4, np.float32), float(is_over), is_over, False, {}


def train(name: str, actors: int, seconds: float, **kwargs: float) -> list[dict[str, Any]]:
    """Returns a run's metrics lines. A recipe would depend on which actor the trial timed."""
    overrides: dict[str, Any] = {"actors.count": actors, "stop.seconds": seconds}
    overrides |= {"env.kwargs": kwargs, "algo.name": name, "metrics.every_seconds": 0.5}
    with tempfile.TemporaryDirectory() as run:
        pronk.train("discrete", overrides | {"env.id": "benchmarks.uneven:Uneven"}, run, quiet=True)
        return RunDirectory(run).read_lines("metrics")


def throughput(lines: list[dict[str, Any]]) -> float:
    """Trained steps a second, from when all actors have joined."""
    first = next(x for x in lines if x["actors"] == lines[-2]["actors"] and x["seconds"] > 2)
    last = lines[-1]
    steps = last["trained_steps"] - first["trained_steps"]
    return float(steps / (last["seconds"] - first["seconds"]))


def compare(name: str, step_seconds: float, seconds: float, repeats: int) -> str:
    """With no sleep, the slow actor sleeps for 100 times what a step of the others' takes."""
    alone, mixed, dropped = [], [], 0
    for _ in range(repeats):
        alone.append(throughput(train(name, 3, seconds, step_seconds=step_seconds)))
        slow_seconds = _SLOWDOWN * 3 * _ENVS / alone[-1]
        lines = train(name, 4, seconds, step_seconds=step_seconds, slow_seconds=slow_seconds)
        mixed.append(throughput(lines))
        dropped += lines[-1]["dropped_steps"]
    ratios = ", ".join(f"{b / a:.0%}" for a, b in zip(alone, mixed, strict=True))
    return (
        f"| {name} | {step_seconds * 1e3:g} | {median(alone):,.0f} | {median(mixed):,.0f} "
        f"| {ratios} | {dropped} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", default=ALGORITHMS)
    parser.add_argument("--step-seconds", nargs="*", type=float, default=[0, 0.002])
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    print("| algorithm | sleep in a step, ms | three actors | with a slow fourth | ratios | lost |")
    print("|---" * 6 + "|")
    for name in args.algorithms:
        for step_seconds in args.step_seconds:
            print(compare(name, step_seconds, args.seconds, args.repeats), flush=True)

    print("\n| algorithm, with resets of 2.5 s | steps | episodes | lost steps | highest lag |")
    print("|---" * 5 + "|")
    for name in args.algorithms:
        lines = train(name, 3, args.seconds, reset_seconds=2.5)
        last, lag = lines[-1], max(line.get("policy_lag_max", 0) for line in lines)
        counts = (f"{last[key]:,}" for key in ("env_steps", "episodes", "dropped_steps"))
        print(f"| {name} | {' | '.join(counts)} | {lag} |", flush=True)


if __name__ == "__main__":
    main()
