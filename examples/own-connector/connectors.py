"""Three connectors of your own: for observations, for actions and for batches."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete


class Velocities:
    """An observation connector that adds the observation's rate of change."""

    def __init__(self, spaces, seconds_per_step=0.05):
        self.seconds_per_step = seconds_per_step
        self.outputs = {"velocity": Box(-np.inf, np.inf, spaces.observations["observation"].shape)}

    def __call__(self, observations, context):
        now = observations["observation"]
        before = context.memory.get("before", now).where(~context.start[:, None], now)
        context.memory["before"] = now
        return {"velocity": (now - before) / self.seconds_per_step}


class Levels:
    """An action connector that lets the policy choose among a few evenly spaced torques."""

    def __init__(self, spaces, count=5):
        box = spaces.actions["action"]
        self.levels = torch.tensor(np.linspace(box.low, box.high, count))
        self.inputs = {"action": Discrete(count)}

    def __call__(self, actions):
        return {"action": self.levels[actions["action"]]}


class ShiftRewards:
    """A batch connector that shifts the loss's rewards. Logged returns are not affected."""

    def __init__(self, config, spaces, by=8.0):
        self.by = by

    def __call__(self, batch):
        return batch._replace(rewards=batch.rewards + self.by)
