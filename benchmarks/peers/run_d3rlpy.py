"""Trains one of d3rlpy's algorithms on a Minari data set for a time, and plays 32 episodes."""

import json
import os
import sys
import time
from pathlib import Path
from statistics import fmean

import d3rlpy
import gymnasium
import minari
import numpy as np
import torch


def main(env_id: str, folder: str, algorithm: str, seed: int, seconds: float) -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    d3rlpy.seed(seed)
    episodes = [
        d3rlpy.dataset.Episode(
            x.observations[:-1].astype(np.float32),
            x.actions,
            x.rewards[:, None].astype(np.float32),
            bool(x.terminations[-1]),
        )
        for x in minari.MinariDataset(Path(folder, "data"))
    ]
    data = d3rlpy.dataset.create_infinite_replay_buffer(episodes)
    # These are the settings of its scripts that reproduce the two papers.
    scaling = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
    if algorithm == "IQL":
        scaling = {"reward_scaler": d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0)}
    learner = getattr(d3rlpy.algos, f"{algorithm}Config")(**scaling).create()
    deadline = time.monotonic() + seconds
    quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
    for _ in learner.fitter(data, n_steps=10**8, n_steps_per_epoch=100, **quiet):
        if time.monotonic() > deadline:
            break

    env = gymnasium.make(env_id)
    returns = []
    for number in range(32):
        observation, _ = env.reset(seed=number)
        returns.append(0.0)
        is_over = False
        while not is_over:
            action = learner.predict(observation[None].astype(np.float32))[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[-1] += float(reward)
            is_over = terminated or truncated
    outcome = {"return_mean": fmean(returns), "updates": learner.grad_step}
    print(f"<outcome {json.dumps(outcome)}>")


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
