"""RLlib's multi-agent PPO or APPO on simple_spread, with one policy. It prints agents' steps."""

import json
import sys

import ray
from mpe2 import simple_spread_v3
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

AGENTS = 3


def main(work: str, algorithm: str, runners: int, envs: int) -> None:
    ray.init(num_cpus=runners + 2, include_dashboard=False, _node_ip_address="127.0.0.1")
    register_env(work, lambda _: ParallelPettingZooEnv(simple_spread_v3.parallel_env()))
    config = (PPOConfig if algorithm == "ppo" else APPOConfig)().environment(work)
    config.multi_agent(policies={"agent"}, policy_mapping_fn=lambda *_, **__: "agent")
    config.env_runners(num_env_runners=runners, num_envs_per_env_runner=envs)
    config.learners(num_learners=0).training(train_batch_size_per_learner=1024)
    if algorithm == "ppo":  # These are the passes of Pronk's recipe. APPO makes fewer.
        config.training(num_epochs=3, minibatch_size=768)
    config.rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[128, 128]))
    trainer = config.reporting(min_time_s_per_iteration=2).build_algo()
    while True:
        sampled = trainer.train().get("env_runners", {}).get("num_env_steps_sampled_lifetime", 0)
        print(f"<trained {AGENTS * int(sampled)}>", flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
