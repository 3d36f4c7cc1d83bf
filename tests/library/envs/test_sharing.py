"""Copies of an environment that interfere in one process."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from pronk.config.env import EnvConfig
from pronk.envs.making import make_envs
from pronk.envs.sharing import find_shared
from pronk.errors import InputError
from tests.support.recipes import resolved, saved_run

HERE = "tests.library.envs.test_sharing:"


class Own(gymnasium.Env):
    observation_space = action_space = Discrete(2)

    def __init__(self):
        self.world = {}

    def draw(self):
        return self.np_random.integers(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.world["cue"] = self.draw()
        return self.world["cue"], {}

    def step(self, action):
        reward = float(action == self.world["cue"])
        self.world["cue"] = self.draw()
        return self.world["cue"], reward, False, False, {}


WORLD = {}


class OneWorld(Own):
    def __init__(self):
        self.world = WORLD


class GlobalGenerator(Own):
    def draw(self):
        time.sleep(0.001)
        return np.random.randint(2)


class Unseeded(Own):
    def draw(self):
        return np.random.default_rng().integers(2)


class Waits(Own):
    def draw(self):
        time.sleep(0.001)
        return super().draw()


class OneMailbox(Own):
    def draw(self):
        WORLD["answer"] = super().draw()
        time.sleep(0.001)
        return WORLD["answer"]


@pytest.mark.parametrize(
    ("name", "shared"),
    [
        ("Own", "nothing"),
        ("GlobalGenerator", "nothing"),
        ("Unseeded", "nothing"),
        ("Waits", "nothing"),
        ("OneWorld", "state"),
        ("OneMailbox", "threads"),
    ],
)
def test_what_copies_share_is_found(name, shared):
    config = EnvConfig(id=HERE + name)
    assert find_shared(config, make_envs(config, 1)) == shared


def test_work_on_another_thread_does_not_hide_that_steps_wait():
    config = EnvConfig(id=HERE + "OneMailbox")
    envs = make_envs(config, 1)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(hashlib.pbkdf2_hmac, "sha256", b"", b"", 2_000_000)
        assert find_shared(config, envs) == "threads"


def test_a_recipe_keeps_them_apart():
    assert resolved(HERE + "OneWorld").config.actors.envs_per_actor == 1
    assert resolved(HERE + "OneMailbox").config.env.concurrent is False


def test_a_resume_keeps_them_off_threads(tmp_path):
    settings = {"env.id": HERE + "OneMailbox"}
    run = saved_run(tmp_path / "run", resolved("cartpole", settings).config)
    assert resolved("cartpole", settings, run).config.env.concurrent is False


@pytest.mark.parametrize(
    ("what", "settings"),
    [
        ("cartpole", {"env.id": HERE + "OneWorld"}),
        (HERE + "OneWorld", {"evaluation.every_steps": 9}),
    ],
)
def test_settings_that_would_put_them_together_are_refused(what, settings):
    with pytest.raises(InputError, match=r"interfere.*envs_per_actor=1"):
        resolved(what, settings)
