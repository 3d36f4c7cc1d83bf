"""What a critic reads and the policy does not: a game's state, and `model.critic_parts`."""

from dataclasses import replace

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pronk.accel.layers import Chain
from pronk.config.model import Activation, ModelConfig
from pronk.data.spaces import STATE, Spaces
from pronk.data.tensors import Tensors
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.layers import dense
from pronk.models.sizes import critic_parts

_SHARED_SETTINGS = {
    "detect_layouts",
    "ordered_sequences",
    "normalize_observations",
    "observation_clip",
}


def privileged_spaces(config: ModelConfig, spaces: Spaces) -> Spaces | None:
    """Returns the spaces of the parts that only a critic reads, or None if there are none."""
    parts = {name: spaces.observations[name] for name in critic_parts(config, spaces)}
    if spaces.env.state_size:
        parts[STATE] = Box(-np.inf, np.inf, (spaces.env.state_size,))
    return replace(spaces, observations=parts) if parts else None


class PrivilegedEncoder(nn.Module):
    """Maps observations [B, ...] to features [B, `width`] of the `privileged_spaces`."""

    def __init__(self, config: ModelConfig, privileged: Spaces) -> None:
        super().__init__()
        own = ModelConfig(
            **config.model_dump(include=_SHARED_SETTINGS),
            parts={name: x for name, x in config.parts.items() if name in privileged.observations},
            layers=(),
            critic_parts=(),
        )
        self.inputs = Inputs(own, privileged)
        self.encoder = Encoder(own, self.inputs)
        self.width = self.encoder.width

    def forward(self, observations: Tensors) -> Tensor:
        return self.encoder.forward(self.inputs.forward(observations))


class PrivilegedMixer(PrivilegedEncoder):
    """Mixes those features into a trunk's. It follows the core, so acting never needs it."""

    def __init__(
        self, config: ModelConfig, privileged: Spaces, width: int, activation: Activation
    ) -> None:
        super().__init__(config, privileged)
        self.layers = Chain(*dense([width + self.width, width, width], activation))

    def mixed(self, features: Tensor, observations: Tensors, rows: slice) -> Tensor:
        """Returns new features [T, B, F], for those `rows` of a batch's observations."""
        own = self.forward({x: observations[x][rows].flatten(0, 1) for x in self.inputs.layouts})
        return self.layers.forward(torch.cat([features, own.unflatten(0, features.shape[:2])], -1))
