"""Trains rl_games' PPO on Gymnasium's own environments, until the goal or the time limit.

python -m benchmarks.suite.run_rl_games TASK SEED SECONDS
"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from rl_games.common import env_configurations, vecenv
from rl_games.common.ivecenv import IVecEnv
from rl_games.torch_runner import Runner

from benchmarks.suite.rl_games_settings import SETTINGS, Settings
from benchmarks.suite.tasks import ALL, MOST_STEPS, WINDOW, Task


class _FinishedError(Exception):
    """Leaves rl_games' loop, which has no callback that can stop it."""


class _Envs(IVecEnv):  # type: ignore[misc]
    def __init__(self, task: Task, count: int, seed: int, deadline: float) -> None:
        options = {"autoreset_mode": AutoresetMode.SAME_STEP}
        envs = gymnasium.make_vec(task.env_id, count, "sync", options)
        self._envs = RecordEpisodeStatistics(envs, buffer_length=WINDOW)
        self._goal = task.goal
        self._seed = seed
        self._deadline = deadline
        self.steps = 0

    @property
    def return_mean(self) -> float | None:
        returns = self._envs.return_queue
        return fmean(returns) if len(returns) == WINDOW else None

    @property
    def has_reached(self) -> bool:
        return self.return_mean is not None and self.return_mean >= self._goal

    def get_env_info(self) -> dict[str, Any]:
        return {
            "observation_space": self._envs.single_observation_space,
            "action_space": self._envs.single_action_space,
        }

    def reset(self) -> Any:
        return self._envs.reset(seed=1000 * self._seed)[0].astype(np.float32)

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, _ = self._envs.step(actions)
        self.steps += len(rewards)
        ends = terminated | truncated
        if (ends.any() and self.has_reached) or time.monotonic() > self._deadline:
            raise _FinishedError
        info = {"time_outs": truncated & ~terminated}
        return observations.astype(np.float32), rewards.astype(np.float32), ends, info


def _parameters(settings: Settings, seed: int, folder: str, *, is_discrete: bool) -> dict[str, Any]:
    gaussian = {"mu_activation": "None", "sigma_activation": "None", "fixed_sigma": True}
    gaussian["mu_init"] = settings.mean_initializer
    gaussian["sigma_init"] = {"name": "const_initializer", "val": 0}
    layers = {"units": settings.layers, "activation": settings.activation}
    run = {"name": "run", "env_name": "task", "train_dir": folder, "device": "cpu"}
    limits = {"max_epochs": MOST_STEPS, "save_best_after": MOST_STEPS}
    switches = dict.fromkeys(["torch_compile", "mixed_precision", "print_stats"], False)
    shaping = {"reward_shaper": {"scale_value": settings.reward_scale}}
    return {
        "seed": seed,
        "torch_threads": min(2, len(os.sched_getaffinity(0))),
        "algo": {"name": "a2c_discrete" if is_discrete else "a2c_continuous"},
        "model": {"name": "discrete_a2c" if is_discrete else "continuous_a2c_logstd"},
        "network": {
            "name": "actor_critic",
            "separate": settings.has_separate_critic,
            "space": {"discrete": None} if is_discrete else {"continuous": gaussian},
            "mlp": {**layers, "initializer": settings.initializer},
        },
        "config": settings.config | run | limits | switches | shaping,
    }


def main(name: str, seed: int, seconds: float) -> None:
    settings = SETTINGS[name]
    envs = _Envs(ALL[name], settings.config["num_actors"], seed, time.monotonic() + seconds)
    vecenv.register("task", lambda *_, **__: envs)
    env_configurations.register("task", {"vecenv_type": "task"})
    is_discrete = isinstance(envs.get_env_info()["action_space"], gymnasium.spaces.Discrete)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        runner = Runner()
        runner.load({"params": _parameters(settings, seed, folder, is_discrete=is_discrete)})
        with suppress(_FinishedError):
            runner.run({"train": True})
    outcome = {"reached": envs.has_reached, "steps": envs.steps, "return_mean": envs.return_mean}
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
