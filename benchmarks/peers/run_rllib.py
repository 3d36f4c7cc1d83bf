"""RLlib's IMPALA. Like every driver, it prints its trained steps until it is killed."""

import json
import sys
from typing import Any

import gymnasium
import ray
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.tune import register_env


def pong(_: object) -> Any:
    game = gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1, repeat_action_probability=0)
    return wrap_atari_for_new_api_stack(game, dim=84, framestack=4)


def main(work: str, runners: int, envs: int) -> None:
    # It reserves a CPU for each of its parts, however many there are.
    ray.init(num_cpus=runners + 2, include_dashboard=False, _node_ip_address="127.0.0.1")
    register_env("pong", pong)
    # As a convolution, the dense layer is shared by both heads, as it is in the Nature network.
    nature = [[*layer, "valid"] for layer in ([32, 8, 4], [64, 4, 2], [64, 3, 1], [512, 7, 1])]
    model = {"conv_filters": nature} if work == "pong" else {"fcnet_hiddens": [256, 256]}
    config = IMPALAConfig().environment("pong" if work == "pong" else "CartPole-v1")
    config.env_runners(num_env_runners=runners, num_envs_per_env_runner=envs)
    config.env_runners(rollout_fragment_length=512 // envs)
    if work == "cartpole":
        config.env_runners(gym_env_vectorize_mode="vector_entry_point")
    config.learners(num_learners=0).training(train_batch_size_per_learner=512)
    config.rl_module(model_config=DefaultModelConfig(vf_share_layers=True, **model))
    algorithm = config.reporting(min_time_s_per_iteration=2).build_algo()
    while True:
        learned = algorithm.train().get("learners", {}).get("__all_modules__", {})
        steps = int(learned.get("num_module_steps_trained_lifetime", 0))
        print(f"<trained {steps}>", flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
