"""Whether environments are learned as users bring them, and how fast waiting ones are stepped.

python -m benchmarks.environments
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformReward

import pronk
from benchmarks.uneven import throughput


def waiting() -> gymnasium.Env[Any, Any]:
    def sleep(reward: Any) -> Any:
        time.sleep(0.01)
        return reward

    return TransformReward(gymnasium.make("CartPole-v1"), sleep)


class Paying(gymnasium.Wrapper[Any, Any, Any, Any]):
    """CartPole that shows whether its actions are swapped, with its rewards times `scale`."""

    def __init__(self, scale: float, swapped: bool) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (5,))
        self._scale, self._swapped = scale, swapped

    def reset(self, **kwargs: Any) -> Any:
        observation, info = self.env.reset(**kwargs)
        return np.append(observation, self._swapped), info

    def step(self, action: Any) -> Any:
        observation, _, *rest = self.env.step(action ^ self._swapped)
        return np.append(observation, self._swapped), self._scale, *rest


def as_one_task(env_index: int) -> gymnasium.Env[Any, Any]:
    return Paying(1, True) if env_index % 2 else Paying(1000, False)


def trained(what: Any, overrides: dict[str, Any], measure: Callable[[Any], str]) -> str:
    with tempfile.TemporaryDirectory() as run:
        return measure(pronk.train(what, overrides, run, quiet=True))


def reached(result: Any) -> str:
    outcome = f"{result.env_steps / 1000:,.0f}k steps, {result.seconds:.0f} s"
    return outcome if result.stopped_by == "return_mean" else f"only {result.return_mean:.2f}"


def both_lengths(result: Any) -> str:
    """The mean length of episodes in each of the two CartPoles, which is 500 at best."""
    envs = (lambda: Paying(1000, False)), (lambda: Paying(1, True))
    reports = (pronk.evaluate(result.run_dir, env, 16) for env in envs)
    return " and ".join(f"{report.episode_length_mean:.0f}" for report in reports)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args = parser.parse_args()

    fixed = {"actors.count": 1, "stop.seconds": 12, "stop.return_mean": None}
    for envs in (1, 16):
        sizes = {"actors.envs_per_actor": envs, "algo.batch_steps": 16 * envs}
        speed = trained(waiting, fixed | sizes, lambda x: f"{throughput(x.metrics):,.0f}")
        print(f"One actor with {envs} x 10 ms of sleep: {speed} steps/s", flush=True)

    tasks = {"large": lambda: Paying(1000, False), "small": lambda: Paying(1, True)}
    door, words = "MiniGrid-DoorKey-5x5-v0", "tests.support.brought:Instruction"
    no_words = {"env.ignore_parts": ["words"], "stop.steps": 200_000}
    goal, limit = {"stop.return_mean": 0.9, "stop.steps": 500_000}, {"stop.steps": 400_000}
    rows: dict[str, tuple[Any, dict[str, Any], Callable[[Any], str]]] = {
        "DoorKey-5x5 to 0.9": (door, goal, reached),
        "a worded instruction, to 0.9": (words, goal, reached),
        "the same without its words": (words, goal | no_words, reached),
        "two CartPoles as `env.tasks`": ("discrete", limit | {"env.tasks": tasks}, both_lengths),
        "the same as one task": (as_one_task, limit | {"algo.name": "impala"}, both_lengths),
    }
    for name, (what, overrides, measure) in rows.items():
        each = (trained(what, overrides | {"seed": seed}, measure) for seed in args.seeds)
        print(f"| {name} | {' | '.join(each)} |", flush=True)


if __name__ == "__main__":
    main()
