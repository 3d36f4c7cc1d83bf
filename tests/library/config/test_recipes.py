"""What a bare environment gets, from a real trial in a child process."""

import os
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.wrappers import TransformReward

import pronk
from pronk.config.checking import settings_by_key
from pronk.config.recipes import recipe_config
from pronk.errors import InputError
from pronk.launch.local.probe import probing
from pronk.runs.resolving import resolve_config

TOY = "tests.library.config.test_recipes:Toy"
TABLE = "tests.library.config.test_recipes:Table"
BITS = "stable_baselines3.common.envs:BitFlippingEnv"
ACTIONS = {
    "box": Box(-2, 2, (2,)),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "one": Discrete(3),
    "several": MultiDiscrete([2, 3]),
}


class Toy(gymnasium.Env):
    observation_space = Box(-1, 1, (2,))

    def __init__(self, action="one", busy=0.0, fault=None, reset_seconds=0):
        self.reset_seconds = reset_seconds
        self.action_space, self.busy, self.fault = ACTIONS[action], busy, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        time.sleep(self.reset_seconds)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        if self.fault:
            {"raise": lambda: 1 / 0, "die": lambda: os._exit(3)}[self.fault]()
        end = time.process_time() + self.busy
        while time.process_time() < end:
            pass
        return np.zeros(2, np.float32), self.np_random.normal(), False, False, {}


class Table(Toy):
    """Slow steps, and episodes of `steps` whose rewards vary unless one is given."""

    def __init__(self, shape, steps, reward=None):
        super().__init__(busy=0.008)
        self.observation_space, self.steps, self.reward = Box(0, 1, shape), steps, reward

    def reset(self, *, seed=None, options=None):
        self.left = self.steps
        return self.observation_space.low, super().reset(seed=seed)[1]

    def step(self, action):
        reward, self.left = super().step(action)[1], self.left - 1
        return self.observation_space.low, self.reward or reward, not self.left, False, {}


def magnified_bits():
    from stable_baselines3.common.envs import BitFlippingEnv

    return TransformReward(BitFlippingEnv(continuous=True), lambda reward: 10 * reward)


def recipe(env_id, overrides=None, resumed=None):
    with probing() as probe:
        return recipe_config(env_id, overrides or {}, probe, resumed)


@pytest.mark.parametrize(
    ("env_id", "overrides", "preset", "settings"),
    [
        (
            "CartPole-v1",
            {},
            "general-ppo",
            {"algo.gamma": 0.998, "algo.novelty_weight": 0, "stop.plateau_steps": 10**6},
        ),
        (
            "MountainCarContinuous-v0",
            {"stop.steps": 399},
            "general-sac",
            {
                "algo.noise_hold_steps": 32,
                "algo.replay_start_steps": 100,
                "stop.return_mean": 90,
                "stop.plateau_steps": None,
            },
        ),
        ("MountainCar-v0", {}, "general-ppo", {"algo.trace_lambda": 0.98}),
        ("Pendulum-v1", {}, "box-ppo", {"algo.gamma": 0.99, "algo.entropy_weight": 0}),
        (
            "InvertedPendulum-v5",
            {},
            "box-ppo",
            {"algo.gamma": 0.995, "algo.entropy_weight": [[0, 0.01], [400_000, 0]]},
        ),
        (
            "Pendulum-v1",
            {"actors.count": 8},
            "general-sac",
            {"algo.noise_hold_steps": 1, "algo.gamma": 0.98},
        ),
        (TOY, {"env.kwargs": {"busy": 0.003, "action": "box"}}, "general-sac", {}),
        (
            "HalfCheetah-v5",
            {"algo.name": "sac", "stop.steps": 100_000},
            "slow-sac",
            {"algo.gamma": 0.98},
        ),
        ("Hopper-v5", {"algo.name": "sac", "stop.steps": 50_000}, "slow-sac", {"algo.gamma": 0.99}),
        (
            "Pendulum-v1",
            {"algo.name": "sac", "stop.steps": 20_000},
            "general-sac",
            {"algo.replay_ratio": 128},
        ),
        ("Pendulum-v1", {"algo.name": "sac"}, "general-sac", {"algo.replay_ratio": 8}),
        ("Taxi-v4", {"actors.envs_per_actor": 10}, "general-ppo", {"algo.batch_steps": 1280}),
        (TOY, {"env.kwargs": {"busy": 0.01}}, "slow-dqn", {"stop.plateau_steps": 50_000}),
        (
            TABLE,
            {"env.kwargs": {"shape": [5, 4], "steps": 35}},
            "slow-dqn",
            {"model.encoder": "rows", "algo.n_step": 1},
        ),
        (
            TABLE,
            {"env.kwargs": {"shape": [5, 40], "steps": 50}},
            "slow-dqn",
            {"model.encoder": "auto", "algo.n_step": 3},
        ),
        (
            TABLE,
            {
                "env.kwargs": {"shape": [5, 4], "steps": 9, "reward": 1},
                "connectors.observations": ["frame_stack"],
            },
            "slow-dqn",
            {"model.encoder": "auto", "algo.n_step": 3},
        ),
        (TOY, {"env.kwargs": {"busy": 0.01, "action": "box"}}, "slow-sac", {}),
        (TOY, {"env.kwargs": {"busy": 0.01, "action": "several"}}, "slow-ppo", {}),
        (TOY, {"env.kwargs.action": "unbounded"}, "box-ppo", {"algo.entropy_weight": 0}),
        (TOY, {"env.kwargs.action": "box", "model.core": "gru"}, "box-ppo", {}),
        (TOY, {"env.kwargs.fault": "raise"}, "general-ppo", {}),
        (TOY, {"env.kwargs.fault": "die"}, "general-ppo", {}),
        (BITS, {"env.kwargs.continuous": True}, "general-sac", {"algo.hindsight": True}),
        (
            "tests.library.config.test_recipes:magnified_bits",
            {},
            "general-sac",
            {"algo.hindsight": False},
        ),
        (TOY, {"env.kwargs.reset_seconds": 2, "env.step_timeout_seconds": 0.5}, "general-ppo", {}),
        ("CartPole-v1", {"algo.max_lag": 3}, "discrete", {"algo.name": "impala"}),
        ("CartPole-v1", {"actors.count": 8}, "discrete", {"algo.name": "impala"}),
        ("Pendulum-v1", {"algo": {"clip_rho": 2}}, "continuous", {"algo.name": "impala"}),
    ],
)
def test_the_recipe_follows_from_what_is_observed(env_id, overrides, preset, settings):
    config, reason = recipe(env_id, overrides)
    assert reason.startswith(f"{preset}, ")
    assert {key: settings_by_key(config)[key] for key in settings} == settings


def test_a_resumed_run_keeps_its_recipe_although_its_steps_have_become_cheap():
    first, _ = recipe(TOY, {"env.kwargs.busy": 0.01})
    again, _ = recipe(TOY, {"algo.lr": 0.25}, resumed=first)
    assert again.algo == first.algo.model_copy(update={"lr": 0.25})
    assert (again.model, again.actors, again.stop) == (first.model, first.actors, first.stop)


def test_the_same_command_resumes_with_the_same_config():
    first, _ = recipe("tests.support.envs:Bright", {"algo.name": "ppo"})
    assert recipe("tests.support.envs:Bright", {"algo.name": "ppo"}, resumed=first)[0] == first


def test_weights_from_another_run_keep_their_network_and_algorithm(tmp_path):
    pronk.train("discrete", {"env.id": "CartPole-v1", "stop.steps": 512}, tmp_path, quiet=True)
    with probing() as probe:
        config, _ = resolve_config("CartPole-v1", {"init.run_dir": str(tmp_path)}, probe)
        assert (config.algo.name, config.model.activation) == ("impala", None)
        asked = {"init": {"run_dir": str(tmp_path)}, "algo.name": "ppo"}
        assert resolve_config("CartPole-v1", asked, probe)[0].model == config.model


def test_a_key_that_no_algorithm_has_is_explained_for_the_chosen_one():
    with pytest.raises(InputError, match=r"algo\.replay_ratio"):
        recipe("MountainCarContinuous-v0", {"algo.replay_ration": 2})
