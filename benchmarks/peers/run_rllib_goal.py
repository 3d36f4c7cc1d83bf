"""Trains RLlib's PPO or APPO to a goal, with one waiting simulator in each runner.

RLlib has no settings for LunarLander. These have the discount, the trace, the entropy bonus and the
network of RL Zoo's, with smaller batches and a higher rate, since here steps are scarce.
"""

import json
import math
import sys
import time
from typing import Any

import gymnasium
import ray
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.tune import register_env


def _config(algorithm: str) -> Any:
    if algorithm == "appo":
        return APPOConfig().training(
            train_batch_size_per_learner=512, circular_buffer_num_batches=4
        )
    config = PPOConfig().training(train_batch_size_per_learner=2048, minibatch_size=256)
    return config.training(num_epochs=8, vf_clip_param=1e9, grad_clip=0.5, use_kl_loss=False)


def main(
    algorithm: str,
    env_id: str,
    wait_seconds: float,
    runners: int,
    goal: float,
    window: int,
    seed: int,
    most_seconds: float,
) -> None:
    deadline = time.monotonic() + most_seconds
    ray.init(num_cpus=runners + 2, include_dashboard=False, _node_ip_address="127.0.0.1")
    register_env("task", lambda _: gymnasium.make(env_id, seconds=wait_seconds))
    config = _config(algorithm).environment("task").debugging(seed=seed)
    config.training(gamma=0.999, lambda_=0.98, entropy_coeff=0.01, lr=1e-3)
    config.env_runners(num_env_runners=runners, num_envs_per_env_runner=1)
    config.learners(num_learners=0)
    config.rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64], vf_share_layers=False))
    config.reporting(metrics_num_episodes_for_smoothing=window, min_time_s_per_iteration=1)
    trainer = config.build_algo()
    start = time.monotonic()
    outcome: dict[str, Any] = {"reached": False, "steps": 0, "return_mean": None}
    while not outcome["reached"] and time.monotonic() < deadline:
        sampled = trainer.train().get("env_runners", {})
        return_mean = sampled.get("episode_return_mean", math.nan)
        if not math.isnan(return_mean):
            outcome["return_mean"] = float(return_mean)
            outcome["steps"] = int(sampled["num_env_steps_sampled_lifetime"])
            outcome["reached"] = bool(return_mean >= goal)
            outcome["training_seconds"] = time.monotonic() - start
            print(f"<outcome {json.dumps(outcome)}>", flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
