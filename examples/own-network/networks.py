"""An encoder and a core of your own."""

import torch
from torch import nn


class ResidualEncoder(nn.Module):
    """An encoder with one residual block. `shapes` and `inputs` are dicts by observation part."""

    traceable = True

    def __init__(self, shapes, width=32):
        super().__init__()
        self.widen = nn.Linear(shapes["observation"][0], width)
        self.branch = nn.Sequential(nn.Tanh(), nn.Linear(width, width))

    def forward(self, inputs):
        features = self.widen(inputs["observation"])
        return torch.tanh(features + self.branch(features))


class Differences(nn.Module):
    """A core that remembers one step, and adds how much each feature has changed since."""

    traceable = True

    def __init__(self, inputs, gain=10.0):
        super().__init__()
        self.gain = gain
        self.width = 2 * inputs
        self.state_shapes = {"previous": (inputs,), "has_previous": ()}

    def forward(self, inputs, starts, state):
        """Takes [steps, batch, inputs], and forgets the past wherever `starts` is true."""
        previous = torch.cat([state["previous"][None], inputs[:-1]])
        known = torch.cat([state["has_previous"][None], torch.ones_like(inputs[1:, :, 0])])
        change = self.gain * (inputs - previous) * (known * ~starts)[..., None]
        state = {"previous": inputs[-1], "has_previous": torch.ones_like(known[0])}
        return torch.cat([inputs, change], dim=-1), state
