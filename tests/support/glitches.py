"""Environments and modules that do what trips up running statistics and the learner."""

import ctypes
import time

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from pronk.algorithms.impala import Impala


class Coin(gymnasium.Env):
    """Pays `prize` for calling the side that shows, 8 times. Chance gets half of them.

    Environment 0 adds `reading` and `reward` on its step number `at`, or on each in a list.
    """

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Discrete(2)

    def __init__(self, env_index, prize=1.0, flipped=False, at=None, reading=0.0, reward=0.0):
        self.prize, self.flipped, self.steps = prize, flipped, 0
        self.glitches = dict.fromkeys(np.ravel(at), (reading, reward)) if env_index == 0 else {}

    def toss(self):
        self.side = int(self.np_random.integers(2))
        return np.eye(2, dtype=np.float32)[self.side]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.toss(), {}

    def step(self, action):
        self.steps += 1
        reading, reward = self.glitches.get(self.steps, (0.0, 0.0))
        reward += self.prize * ((action == self.side) != self.flipped)
        return self.toss() + np.float32(reading), reward, self.steps % 8 == 0, False, {}


class SlowReset(Coin):
    """Environment 0 takes `seconds` over its third reset, and may hold Python's lock meanwhile."""

    def __init__(self, env_index, seconds, holds_lock=False):
        super().__init__(env_index)
        self.seconds, self.holds_lock = seconds * (env_index == 0), holds_lock

    def reset(self, **options):
        if self.steps == 16:
            (ctypes.PyDLL(None).sleep if self.holds_lock else time.sleep)(self.seconds)
        return super().reset(**options)


class WaitsInResets(gymnasium.Env):
    """Its steps are cheap, and every 100th is followed by a reset that waits 50 ms."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        time.sleep(0.05)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, float(action), False, self.steps == 100, {}


class CountingEncoder(nn.Module):
    """Replaces its buffer `calls` in training, and has a constant mask that holds -inf."""

    def __init__(self, shapes):
        super().__init__()
        self.layer = nn.Linear(shapes["observation"][0], 2)
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, inputs):
        if self.training:
            self.calls = self.calls + 1
        features = self.layer(inputs["observation"])
        return features + (features + self.mask).softmax(-1)


class SometimesLogs(Impala):
    """Logs `even` on every other update, and raises after 40 if its `seed` is 13."""

    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        self.updates, self.fails = 0, config.seed == 13

    def loss(self, batch, trained_steps):
        loss, self.updates = super().loss(batch, trained_steps), self.updates + 1
        if self.fails and self.updates > 40:
            raise ZeroDivisionError("in the loss")
        if self.updates % 2 == 0:
            loss.diagnostics["even"] = 2.0
        return loss


class Halve(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(()))
        self.reward_unit = torch.tensor(2.0)

    def observe(self, batch):
        self.steps += batch.valid.sum()

    def forward(self, batch):
        return batch._replace(rewards=batch.rewards / 2)


def halve_twice(config, spaces):
    return nn.Sequential(Halve(), nn.Sequential(Halve()))


class PaysLate(gymnasium.Env):
    """Pays only from the 100th episode after a seeded reset, so it fails every check of a goal."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.episodes = 0 if seed is not None else self.episodes + 1
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, float(self.episodes >= 100), self.steps == 4, False, {}
