"""Lets a value function read the state of a multi-agent environment (Yu et al. 2022, MAPPO)."""

from dataclasses import replace

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pronk.config.model import Activation, ModelConfig
from pronk.data.spaces import STATE, Spaces
from pronk.models.inputs import Inputs
from pronk.models.layers import Chain, dense


class CentralCritic(nn.Module):
    """Mixes the state into a trunk's features. It follows the core, so acting never needs it."""

    def __init__(
        self, config: ModelConfig, spaces: Spaces, width: int, activation: Activation
    ) -> None:
        super().__init__()
        size = spaces.env.state_size
        plain = ModelConfig(
            **config.model_dump(include={"normalize_observations", "observation_clip"})
        )
        self.inputs = Inputs(
            plain, replace(spaces, observations={STATE: Box(-np.inf, np.inf, (size,))})
        )
        self.layers = Chain(*dense([width + size, width, width], activation))

    def forward(self, features: Tensor, state: Tensor) -> Tensor:
        """Maps `features` [T, B, F] and `state` [T, B, S] to new features [T, B, F]."""
        inputs = self.inputs.forward({STATE: state.flatten(0, 1)})[STATE]
        return self.layers.forward(torch.cat([features, inputs.unflatten(0, state.shape[:2])], -1))
