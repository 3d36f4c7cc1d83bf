"""What a bare environment gets, from a real trial in a child process."""

import os
import subprocess
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.wrappers import TransformReward

import pronk
from pronk.config.checking import settings_by_key
from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from tests.support.processes import pronk as command
from tests.support.recipes import resolved, saved_run

TOY = "tests.library.recipes.test_rules:Toy"
TABLE = "tests.library.recipes.test_rules:Table"
WATCHED = "tests.library.recipes.test_rules:Watched"
DRIFTS = "tests.library.recipes.test_rules:Drifts"
PARTS = "tests.library.recipes.test_rules:Parts"
CROWDED = "tests.library.recipes.test_rules:Crowded"
MINE = "tests.support.two_optimizers:UnchangedPpo"
BITS = "stable_baselines3.common.envs:BitFlippingEnv"
RECALL = "tests.library.envs.test_hidden_state:Recall"
NO_SPEED = "tests.library.envs.test_hidden_state:pendulum_without_speed"
THREE_FRAMES = {"name": "frame_stack", "frames": 3, "every": 1, "parts": ["observation"]}
HALVED = {"name": "resize", "size": [48, 64], "parts": ["observation"]}
ACTIONS = {
    "box": Box(-2, 2, (2,)),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "many": Box(-1, 1, (2, 4)),
    "one": Discrete(3),
    "several": MultiDiscrete([2, 3]),
}


class Toy(gymnasium.Env):
    observation_space = Box(-1, 1, (2,))

    def __init__(self, action="one", busy=0.0, fault=None, reset_seconds=0, wait=0):
        self.reset_seconds, self.wait = reset_seconds, wait
        self.action_space, self.busy, self.fault = ACTIONS[action], busy, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        time.sleep(self.reset_seconds)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        if self.fault:
            {"raise": lambda: 1 / 0, "die": lambda: os._exit(3)}[self.fault]()
        if self.wait:
            time.sleep(self.wait)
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


class Watched(Toy):
    """Shows a blank image or grid, and has rewards from `least` up."""

    def __init__(self, shape, high=255, action="box", least=-1):
        super().__init__(action)
        self.observation_space, self.least = Box(0, high, shape, np.uint8), least

    def reset(self, *, seed=None, options=None):
        return self.observation_space.low, super().reset(seed=seed)[1]

    def step(self, action):
        return self.observation_space.low, self.least + self.np_random.random(), False, False, {}


class Parts(Toy):
    """Has a part of each of these shapes beside its numbers."""

    def __init__(self, action="box", **shapes):
        super().__init__(action)
        images = {name: Box(0, 255, shape, np.uint8) for name, shape in shapes.items()}
        self.observation_space = Dict(images | {"numbers": Box(-1, 1, (30, 4))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {name: x.low for name, x in self.observation_space.items()}, {}

    def step(self, action):
        return {n: x.low for n, x in self.observation_space.items()}, *super().step(action)[1:]


class Drifts(Watched):
    """Shows a wide bar that moves by `speed` pixels in a step."""

    def __init__(self, speed):
        super().__init__((48, 48))
        self.speed, self.image = speed, np.zeros((48, 48), np.uint8)
        self.image[:, :8] = 255

    def step(self, action):
        self.image = np.roll(self.image, self.speed, axis=1)
        return self.image, *super().step(action)[1:]


def magnified_bits():
    from stable_baselines3.common.envs import BitFlippingEnv

    return TransformReward(BitFlippingEnv(continuous=True), lambda reward: 10 * reward)


class Crowded(Toy):
    """Shares its CPU with a busy process, and has no reward in its first 90 steps."""

    def reset(self, *, seed=None, options=None):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        subprocess.Popen(["timeout", "3", "sh", "-c", "while :; do :; done"])
        os.nice(12)
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        return observation, reward if self.steps > 90 else 0.0, *rest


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
        ("MountainCar-v0", {}, "general-ppo", {"actors.stagger_episodes": False}),
        ("Pendulum-v1", {}, "box-ppo", {"algo.gamma": 0.99, "algo.entropy_weight": 0}),
        ("Pendulum-v1", {}, "box-ppo", {"actors.stagger_episodes": True}),
        (
            TOY,
            {"env.kwargs.action": "many"},
            "large-ppo",
            {"algo.batch_steps": 4096, "algo.gamma": 0.99, "algo.entropy_weight": 0},
        ),
        (WATCHED, {"env.kwargs": {"shape": [3], "least": 0}}, "general-sac", {}),
        (WATCHED, {"env.kwargs": {"shape": [3], "least": -0.1}}, "box-ppo", {}),
        ("Pendulum-v1", {"env.expensive_steps": True}, "slow-sac", {"actors.envs_per_actor": 1}),
        ("CartPole-v1", {"env.expensive_steps": True}, "slow-dqn", {"actors.envs_per_actor": 1}),
        (
            WATCHED,
            {"env.kwargs.shape": [96, 128, 3]},
            "pixels-sac",
            {"connectors.observations": [HALVED, THREE_FRAMES]},
        ),
        (
            WATCHED,
            {"env.kwargs.shape": [64, 64]},
            "pixels-sac",
            {"connectors.observations": [THREE_FRAMES]},
        ),
        (
            DRIFTS,
            {"env.kwargs.speed": 1},
            "pixels-sac",
            {"connectors.observations": [THREE_FRAMES | {"every": 4}], "algo.n_step": 8},
        ),
        (
            DRIFTS,
            {"env.kwargs.speed": 4},
            "pixels-sac",
            {"connectors.observations": [THREE_FRAMES], "algo.n_step": 2},
        ),
        (
            PARTS,
            {"env.kwargs": {"camera": [48, 48, 3], "critic": [96, 96, 3]}},
            "pixels-sac",
            {"connectors.observations": [THREE_FRAMES | {"parts": ["camera"]}]},
        ),
        (PARTS, {"env.kwargs.critic": [48, 48, 3]}, "box-ppo", {}),
        (PARTS, {"env.kwargs": {"critic": [10, 10, 4], "action": "one"}}, "general-ppo", {}),
        (WATCHED, {"env.kwargs.shape": [480, 640, 3]}, "pixels-sac", {}),
        (
            WATCHED,
            {"env.kwargs": {"shape": [10, 10, 4], "high": 1}, "model.convolutions": [[8, 3, 1]]},
            "pixels-ppo",
            {},
        ),
        (WATCHED, {"env.kwargs.shape": [9, 84, 84]}, "pixels-sac", {"connectors.observations": []}),
        (
            WATCHED,
            {"env.kwargs.shape": [84, 84, 3], "connectors.observations": ["grayscale"]},
            "pixels-sac",
            {"connectors.observations": ["grayscale"]},
        ),
        (WATCHED, {"env.kwargs.shape": [84, 84, 3], "algo.name": "ppo"}, "pixels-ppo", {}),
        (
            WATCHED,
            {"env.kwargs": {"shape": [10, 10, 4], "high": 1, "action": "one"}},
            "grid-ppo",
            {"model.encoder": "grid"},
        ),
        (WATCHED, {"env.kwargs": {"shape": [9, 9], "high": 5, "action": "one"}}, "grid-ppo", {}),
        (
            WATCHED,
            {"env.kwargs": {"shape": [7, 7, 4], "high": 1, "action": "one"}},
            "pixels-ppo",
            {"model.encoder": "auto"},
        ),
        (
            "InvertedPendulum-v5",
            {},
            "box-ppo",
            {"algo.gamma": 0.995, "algo.entropy_weight": [[0, 0.01], [400_000, 0]]},
        ),
        ("Pendulum-v1", {"actors.count": 8}, "box-ppo", {"algo.max_lag": None}),
        (TOY, {"env.kwargs.busy": 0.0007}, "general-ppo", {"actors.envs_per_actor": 4}),
        ("Pendulum-v1", {"algo.name": "sac"}, "general-sac", {"algo.min_replay_ratio": 4}),
        (
            "Pendulum-v1",
            {"algo.name": "sac", "algo.replay_ratio": 32},
            "general-sac",
            {"algo.min_replay_ratio": None},
        ),
        (TOY, {"env.kwargs": {"busy": 0.003, "action": "box"}}, "general-sac", {}),
        (
            "Pendulum-v1",
            {"algo.name": "sac", "stop.steps": 60_000},
            "general-sac",
            {"algo.replay_ratio": 8},
        ),
        ("CartPole-v1", {"algo.batch_steps": 128}, "general-ppo", {"algo.minibatch_steps": 128}),
        ("CartPole-v1", {"algo.name": MINE}, "general-ppo", {"algo.batch_steps": 1024}),
        (CROWDED, {"env.kwargs": {"busy": 1e-4, "action": "box"}}, "box-ppo", {}),
        ("Pendulum-v1", {"algo.name": "sac"}, "general-sac", {"algo.replay_ratio": 8}),
        ("Taxi-v4", {"actors.envs_per_actor": 10}, "general-ppo", {"algo.batch_steps": 2560}),
        (TOY, {"env.kwargs": {"busy": 0.01}}, "slow-dqn", {"stop.plateau_steps": 50_000}),
        (TOY, {"env.kwargs.wait": 0.01}, "general-ppo", {}),
        (
            TOY,
            {"env.kwargs.wait": 0.01, "env.concurrent": False},
            "slow-dqn",
            {"actors.envs_per_actor": 1},
        ),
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
            "tests.library.recipes.test_rules:magnified_bits",
            {},
            "general-sac",
            {"algo.hindsight": False},
        ),
        (TOY, {"env.kwargs.reset_seconds": 2, "env.step_timeout_seconds": 0.5}, "general-ppo", {}),
        ("CartPole-v1", {"actors.count": 8}, "general-ppo", {"algo.batch_steps": 1024}),
        ("CartPole-v1", {"algo.max_lag": 1}, "general-ppo", {"algo.max_lag": 1}),
        ("CartPole-v1", {"algo.name": "impala"}, "general-impala", {"algo.trace_lambda": 1}),
        ("CartPole-v1", {"algo.name": "a3c"}, "discrete", {"algo.max_lag": 1}),
        ("Pendulum-v1", {"algo.name": "impala"}, "box-impala", {"algo.gamma": 0.95}),
        ("Pendulum-v1", {"algo.name": "appo"}, "continuous", {"model.shared": False}),
        (
            RECALL,
            {"env.kwargs.delay": 10},
            "general-ppo",
            {"model.core": "gru", "algo.unroll_steps": 32},
        ),
        (
            RECALL,
            {"env.kwargs.delay": 10, "model.core": "none"},
            "general-ppo",
            {"model.core": "none", "connectors.observations": []},
        ),
        (
            NO_SPEED,
            {"algo.name": "sac"},
            "general-sac",
            {"connectors.observations": ["previous_action", {"name": "frame_stack", "frames": 4}]},
        ),
    ],
)
def test_the_recipe_follows_from_what_is_observed(env_id, overrides, preset, settings):
    config, recipe, _ = resolved(env_id, overrides)
    assert recipe.reason.startswith(f"{preset}, ")
    assert {key: settings_by_key(config)[key] for key in settings} == settings


def test_a_resumed_run_goes_on_staggering_its_episodes(tmp_path):
    run = saved_run(tmp_path / "run", resolved("Pendulum-v1").config)
    assert resolved("Pendulum-v1", {}, run).config.actors.stagger_episodes


def test_first_weights_bring_their_connectors_to_a_task_that_hides_nothing(tmp_path):
    first = resolved("CartPole-v1", {"connectors.observations": ["previous_action"]}).config
    run = saved_run(tmp_path / "run", first)
    later = resolved("CartPole-v1", {"init.run_dir": str(run)}).config
    assert later.connectors.observations == first.connectors.observations


def test_first_weights_of_sac_keep_the_critics_own_encoder(tmp_path):
    images = {"env.kwargs.shape": [48, 48, 3]}
    first = images | {"algo.shared_encoder": False, "stop.steps": 16, "algo.batch_steps": 32}
    pronk.train(WATCHED, first | {"actors.envs_per_actor": 1}, tmp_path, quiet=True)
    later = resolved(WATCHED, images | {"init.run_dir": str(tmp_path)})
    assert later.recipe.reason.startswith("pixels-sac")
    assert not later.config.algo.shared_encoder


def test_a_resumed_run_keeps_its_recipe_although_its_steps_have_become_cheap(tmp_path):
    first = resolved(TOY, {"env.kwargs.busy": 0.01}).config
    again = resolved(TOY, {"algo.lr": 0.25}, saved_run(tmp_path / "run", first)).config
    assert again.algo == first.algo.model_copy(update={"lr": 0.25})
    assert (again.model, again.actors, again.stop) == (first.model, first.actors, first.stop)


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
def test_the_same_command_resumes_with_the_same_config_on_another_machine(tmp_path, algorithm):
    command = "tests.support.envs:Bright", {"algo.name": algorithm}
    first = resolved(*command).config
    run_dir = saved_run(tmp_path / "run", first)
    assert resolved(*command, run_dir, gpu=True, cpus=64).config == first


def test_a_run_keeps_its_facts_and_can_explain_its_settings(tmp_path):
    pronk.train("Acrobot-v1", {"stop.steps": 1024, "algo.lr": 1e-3}, tmp_path, quiet=True)
    facts = RunDirectory(tmp_path).recipe().facts
    assert (facts.is_sparse, facts.time_limit) == (True, 500)
    pronk.train("Acrobot-v1", {"stop.steps": 2048}, tmp_path, quiet=True)
    assert RunDirectory(tmp_path).recipe().facts == facts

    lines = command("config", str(tmp_path), "--explain", "actors.envs_per_actor=8").stdout
    origins, heading = {}, ""
    for line in lines.splitlines():
        heading = heading if line.startswith(" ") else line
        origins[line.strip()] = heading
    assert origins["is_sparse=true"] == "facts"
    assert origins["algo.name=ppo"] == "preset: general-ppo"
    assert origins["algo.trace_lambda=0.98"].startswith("rule: a sparse reward comes long after")
    assert origins["algo.lr=0.001"] == origins["actors.envs_per_actor=8"] == "override"
    assert not any(line.startswith("algo.ratio_clip") for line in origins)


def test_weights_from_another_run_keep_their_network_and_algorithm(tmp_path):
    pronk.train("discrete", {"env.id": "CartPole-v1", "stop.steps": 512}, tmp_path, quiet=True)
    config = resolved("CartPole-v1", {"init.run_dir": str(tmp_path)}).config
    assert (config.algo.name, config.model.activation) == ("impala", None)
    asked = {"init": {"run_dir": str(tmp_path)}, "algo.name": "ppo"}
    assert resolved("CartPole-v1", asked).config.model == config.model


@pytest.mark.parametrize(
    ("env_id", "overrides", "message"),
    [
        ("MountainCarContinuous-v0", {"algo.replay_ration": 2}, r"algo\.replay_ratio"),
        ("Pendulum-v1", {"algo": {"n_step": 2}}, r"algo\.n_step needs algo\.name=dqn.*box-ppo"),
    ],
)
def test_a_setting_that_the_recipe_lacks_is_refused_by_name(env_id, overrides, message):
    with pytest.raises(InputError, match=message):
        resolved(env_id, overrides)


def test_memory_that_a_recipe_added_is_announced_and_goes_with_the_weights(tmp_path):
    pronk.train(NO_SPEED, {"stop.steps": 1024}, tmp_path, quiet=True)
    assert "its policy has memory" in RunDirectory(tmp_path).recipe().reason
    policy = pronk.load_policy(tmp_path)
    later = resolved(NO_SPEED, {"init.run_dir": str(tmp_path)}).config
    assert (later.model, later.connectors) == (policy.config.model, policy.config.connectors)
    with pytest.warns(UserWarning, match="this policy has memory"):
        [policy.predict(np.zeros(2)) for _ in range(10)]


def test_weights_from_a_run_that_replayed_bring_their_algorithm():
    overrides = {"init.run_dir": "tests/compatibility/runs/format-1/dqn"}
    assert resolved("CartPole-v1", overrides).config.algo.name == "dqn"


@pytest.mark.parametrize(
    ("settings", "goal"),
    [
        ({"env.kwargs.render_mode": "rgb_array"}, 475),
        ({"env.kwargs.max_episode_steps": 5000}, None),
        ({"env.wrappers": ["gymnasium.wrappers:OrderEnforcing"]}, None),
    ],
)
def test_a_registered_threshold_holds_only_for_the_environment_as_registered(settings, goal):
    assert resolved("CartPole-v1", settings).config.stop.return_mean == goal
