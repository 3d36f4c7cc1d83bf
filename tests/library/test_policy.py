import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete, Sequence
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import pronk
from pronk.analysis.evaluating import confidence_interval
from tests.support import envs
from tests.support.pipeline import Pipeline, evaluate, make_config, toy
from tests.support.processes import pronk as command


def test_box_actions_are_learned_and_a_loaded_policy_keeps_its_filter_and_scaling(tmp_path):
    model = {"normalize_observations": True, "normalize_values": True}
    pipeline = Pipeline(make_config(toy("Aim"), 4, 32, model=model, algo={"lr": 3e-3})).train(200)
    policy = pipeline.saved_policy(tmp_path)
    cues = np.array([[-0.8], [0.0], [0.8]], np.float32)
    actions, _ = policy.predict(cues, deterministic=True)
    assert actions == pytest.approx(15 + 3 * cues, abs=0.7)
    with torch.no_grad():
        means, _ = pipeline.network.policy({"observation": torch.from_numpy(cues)}, {})
        values = pipeline.network.value({"observation": torch.from_numpy(cues)}, {})
    assert actions == pytest.approx(15 + 5 * means.numpy())
    assert policy.value(cues) == pytest.approx(values.numpy())


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "ALE/Pong-v5"])
def test_it_takes_one_observation_or_a_batch(tmp_path, env_id):
    policy = Pipeline(make_config(env_id, envs=1)).saved_policy(tmp_path)
    observation = policy.observation_space.sample()
    action, state = policy.predict(observation)
    assert policy.action_space.contains(action)
    assert state is None
    assert policy.predict([observation] * 3)[0].shape == (3, *policy.action_space.shape)
    assert policy.value(observation).shape == ()
    assert policy.value([observation] * 3).shape == (3,)
    with pytest.raises(pronk.InputError, match="observation is declared with shape"):
        policy.predict(np.zeros(7))


def test_a_folder_without_checkpoints_is_named(tmp_path):
    with pytest.raises(pronk.InputError, match=f"no checkpoint in {tmp_path}"):
        pronk.load_policy(tmp_path)


def test_evaluation_follows_its_seed(tmp_path):
    policy = Pipeline(make_config()).saved_policy(tmp_path)
    first, again, other = (evaluate(policy, 21, seed=s, deterministic=False) for s in (1, 1, 2))
    assert first["episodes"] == len(first["returns"]) == 21
    assert first["returns"] == again["returns"] != other["returns"]


def test_evaluation_is_not_swayed_by_the_episodes_that_end_first(tmp_path):
    policy = Pipeline(make_config(toy("ShortIsSweet"))).saved_policy(tmp_path)
    means = [evaluate(policy, 16, seed=s, deterministic=False)["return_mean"] for s in range(20)]
    assert np.mean(means) == pytest.approx(5, abs=1)  # The first 16 to end would give about 9.


def test_evaluation_echoes_the_atari_settings(tmp_path):
    atari = {"frame_size": 42, "sticky_actions": 0.25, "max_frames": 200}
    policy = Pipeline(make_config("ALE/Pong-v5", envs=1, env={"atari": atari})).saved_policy(
        tmp_path
    )
    report = evaluate(policy, 2, seed=0, deterministic=True)
    expected = {"noop_max": 30, "frame_skip": 4, "full_action_space": False, **atari}
    assert report["env"]["atari"].items() >= expected.items()
    assert report["episode_length_mean"] == 50


@pytest.mark.parametrize(("count", "student"), [(2, 12.706), (10, 2.262), (1001, 1.962)])
def test_the_interval_is_students(count, student):
    values = np.random.default_rng(0).normal(3, 2, count)
    radius = student * values.std(ddof=1) / count**0.5
    low, high = confidence_interval(values)
    assert [values.mean() - low, high - values.mean()] == pytest.approx([radius] * 2, rel=1e-3)
    assert confidence_interval(values[:1]) is None


@pytest.mark.parametrize("core", ["none", "lstm", "gtrxl"])
def test_stable_baselines_evaluates_it_as_a_plain_loop_does(tmp_path, core):
    class PaysItsAction(envs.Counter):
        action_space = envs.Aim.action_space

        def pay(self, action):
            return 1000 * (float(action[0]) - 15)

    config = make_config(toy("Aim"), model={"core": core, "core_size": 16}, algo={"lr": 1e-2})
    policy = Pipeline(config).train(3).saved_policy(tmp_path)

    def plain(length):
        env, state, total = PaysItsAction(length), None, 0
        observation, _ = env.reset()
        for _ in range(length):
            action, state = policy.predict(observation, state, deterministic=True)
            observation, reward, *_ = env.step(action)
            total += reward
        return total

    both = DummyVecEnv([lambda: PaysItsAction(3), lambda: PaysItsAction(5)])
    returns, lengths = evaluate_policy(policy, both, 6, return_episode_rewards=True, warn=False)
    assert sorted(lengths) == [3, 3, 3, 5, 5, 5]
    assert returns == pytest.approx([plain(length) for length in lengths], abs=0.05)


def test_it_loads_and_acts_without_its_simulator(tmp_path):
    config = make_config("ALE/Pong-v5", envs=1, env={"atari": {"frame_size": 42}})
    Pipeline(config).saved_policy(tmp_path)
    code = (
        "import sys, pronk; sys.modules['ale_py'] = None; policy = pronk.load_policy(sys.argv[1]); "
        "print(policy.predict(policy.observation_space.sample())[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code, tmp_path])) in range(6)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_observation_that_is_not_finite_is_refused_with_its_place(tmp_path, value):
    policy = Pipeline(make_config()).saved_policy(tmp_path)
    for method in policy.predict, policy.value:
        with pytest.raises(pronk.InputError, match=r"index \[2\] of observation 1"):
            method(np.float32([[0, 0, 0, 0], [0, 0, value, 0]]))


class Quits(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        os._exit(0)


def test_an_environment_that_exits_silently_fails_an_evaluation(tmp_path):
    Pipeline(make_config()).saved_policy(tmp_path)
    done = command("eval", tmp_path, "env.id=tests.library.test_policy:Quits")
    assert (done.returncode, "os._exit(0)" in done.stderr) == (1, True)


class Route(gymnasium.Env):
    """It pays for naming the last of two stops."""

    observation_space, action_space = Sequence(Discrete(2)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.last = int(self.np_random.integers(2))
        return (1 - self.last, self.last), {}

    def step(self, action):
        return (0, 1), float(action == self.last), True, False, {}


def test_the_order_of_a_sequence_can_be_learned(tmp_path):
    config = make_config("tests.library.test_policy:Route", 4, 16, algo={"lr": 3e-3})
    policy = Pipeline(config).train(60).saved_policy(tmp_path)
    assert [policy.predict(x, deterministic=True)[0] for x in [(1, 0), (0, 1)]] == [0, 1]
