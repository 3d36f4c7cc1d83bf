"""Environments for the tests of curricula, sweeps, reproducibility and diagnoses."""

import os
import random
import time

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box, Discrete


def name_of(kind):
    return f"{__name__}:{kind}"


class Levels(gymnasium.Env):
    """Each of its ten steps pays `level`, so a change within an episode shows in its return."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, step_seconds=0.0):
        self.level, self.step_seconds = 1, step_seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.step_seconds:
            time.sleep(self.step_seconds)
        return np.zeros(1, np.float32), float(self.level), self.steps == 10, False, {}


class Jittery(CartPoleEnv):
    """CartPole whose steps take a time that no seed fixes, and differs between processes."""

    def step(self, action):
        if random.SystemRandom().random() < 0.002 * (1 + os.getpid() % 3):
            time.sleep(0.01)
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward + np.random.normal(0, 0.01), terminated, False, info


class Match(gymnasium.Env):
    """Pays for the action that matches the cue. The cue is shown `delay` steps before the end."""

    observation_space, action_space = Box(0, 1, (5,)), Discrete(4)

    def __init__(self, delay=0, prize=1.0, ends=True, is_broken=False):
        if is_broken:
            raise RuntimeError("this member is broken")
        self.delay, self.prize, self.ends = delay, prize, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(4), self.delay
        return self.seen(np.eye(4)[self.cue]), {}

    def step(self, action):
        self.left -= 1
        is_last = self.left == -1
        reward = self.prize * (is_last and action == self.cue)
        return self.seen(np.zeros(4)), reward, is_last and self.ends, False, {}

    def seen(self, cue):
        return np.float32([*cue, self.left == 0])
