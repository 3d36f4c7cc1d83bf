"""A track that pays only at its far end. Random play never gets there if it is long."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Track(gymnasium.Env):
    """Of four actions, one moves on and the others end the episode."""

    observation_space = Box(0, 1, (1,))
    action_space = Discrete(4)

    def __init__(self):
        self.length = 16  # A curriculum or a callback may set this.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.position += action == 0
        arrived = self.position >= self.length
        observation = np.float32([min(self.position / 16, 1)])
        return observation, float(arrived), bool(arrived or action != 0), False, {}
