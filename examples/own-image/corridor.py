"""A corridor with its exit on the right. Each step has a small negative reward."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Corridor(gymnasium.Env):
    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def __init__(self, length=10):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return self.observe(), {}

    def step(self, action):
        self.position = max(0, self.position + (1 if action else -1))
        out = self.position == self.length
        return self.observe(), 1.0 if out else -0.01, out, False, {}

    def observe(self):
        return np.array([self.position / self.length], np.float32)


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=200)
