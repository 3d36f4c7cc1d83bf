"""Stable-Baselines3's PPO: with one pass over each batch, or as RL Zoo tunes it for CartPole."""

import json
import sys
from statistics import fmean
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack


def solve(seed: int) -> None:
    tuned: dict[str, Any] = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
    tuned |= {"gamma": 0.98, "gae_lambda": 0.8}
    tuned |= {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), seed=seed, **tuned)

    def is_unsolved(*_: object) -> bool:
        episodes = [*(model.ep_info_buffer or ())]
        return len(episodes) < 100 or fmean(episode["r"] for episode in episodes) < 450

    model.learn(100_000, callback=is_unsolved)
    sys.exit(is_unsolved())


def main(work: str, envs: int = 8, threads: int = 1, seed: int = 0) -> None:
    torch.set_num_threads(threads)
    if work == "solve":
        solve(seed)
    settings: dict[str, Any] = {"n_steps": 512 // envs, "batch_size": 512, "n_epochs": 1}
    if work == "pong":
        games = make_atari_env("ale_py:PongNoFrameskip-v4", envs)
        model = PPO("CnnPolicy", VecFrameStack(games, 4), **settings)
    else:
        network = {"net_arch": [256, 256]}
        model = PPO(
            "MlpPolicy", make_vec_env("CartPole-v1", envs), policy_kwargs=network, **settings
        )
    while True:
        model.learn(2048, reset_num_timesteps=False)
        print(f"<trained {model.num_timesteps}>", flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
