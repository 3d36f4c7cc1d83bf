"""Trains Stable-Baselines3 on one task until its goal or the time limit, and prints the outcome.

python -m benchmarks.suite.run_sb3 TASK SEED SECONDS
"""

import json
import os
import sys
import time
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3
import torch
from gymnasium.wrappers import DtypeObservation
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.suite.tasks import ALL, MOST_STEPS, WINDOW, Task


def main(task: Task, seed: int, seconds: float, library: Any = stable_baselines3) -> None:
    deadline = time.monotonic() + seconds
    # A second thread speeds up only SAC, whose networks and batches are larger.
    torch.set_num_threads(min(2, len(os.sched_getaffinity(0))) if task.algorithm == "SAC" else 1)
    envs = make_vec_env(lambda: _make(task.env_id), task.envs, seed)
    if task.normalizes:
        envs = VecNormalize(envs, gamma=task.settings.get("gamma", 0.99))
    kind = getattr(library, task.algorithm)
    model = kind("MlpPolicy", envs, seed=seed, **task.settings)
    model._stats_window_size = WINDOW  # Some of SBX's algorithms have no argument for it.

    def mean() -> float | None:
        return fmean(x["r"] for x in model.ep_info_buffer) if model.ep_info_buffer else None

    def has_reached() -> bool:
        return len(model.ep_info_buffer) == WINDOW and (mean() or 0) >= task.goal

    model.learn(MOST_STEPS, callback=lambda *_: not has_reached() and time.monotonic() < deadline)
    steps = model.num_timesteps
    print(json.dumps({"reached": has_reached(), "steps": steps, "return_mean": mean()}))


def _make(env_id: str) -> gymnasium.Env[Any, Any]:
    env = gymnasium.make(env_id)
    if env_id.startswith("minigrid:"):
        from minigrid.wrappers import FlatObsWrapper

        # The peer stores normalised observations in the space's dtype, and bytes would spoil them.
        env = DtypeObservation(FlatObsWrapper(env), np.float32)
    return env


if __name__ == "__main__":
    main(ALL[sys.argv[1]], int(sys.argv[2]), float(sys.argv[3]))
