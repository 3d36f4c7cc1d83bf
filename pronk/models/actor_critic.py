"""A policy and a value function on one encoder."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from pronk.batch import Batch
from pronk.config.model import ModelConfig
from pronk.distributions import Categorical, Distribution, Gaussian
from pronk.models.encoders import Encoder, build_encoder
from pronk.models.inputs import Inputs
from pronk.models.layers import dense, orthogonal
from pronk.models.value_scale import ValueScale
from pronk.spaces import Spaces


class Unroll(NamedTuple):
    """What the network makes of T steps of B environments."""

    policy: Distribution
    values: Tensor
    next_values: Tensor
    """Of observation t + 1, without gradients."""


class ActorCritic(nn.Module):
    """Takes observations as the environment gives them."""

    def __init__(self, config: ModelConfig, spaces: Spaces) -> None:
        super().__init__()
        encoder = build_encoder(config, spaces)
        self.inputs = Inputs(config, spaces)
        self.encoder = encoder.module
        self.distribution: Callable[[Tensor], Distribution]
        if isinstance(spaces.action, Discrete):
            self.policy_head = _head(encoder, config.policy_layers, int(spaces.action.n), gain=0.01)
            self.distribution = Categorical
        else:
            elements = math.prod(spaces.action.shape)
            self.policy_head = _head(encoder, config.policy_layers, elements, gain=0.01)
            self.policy_head.append(_WithLogStd(elements, config.initial_log_std))
            self.distribution = Gaussian
        self.value_head = _head(encoder, config.value_layers, 1, gain=0.1)
        self.value_scale = ValueScale()
        self._normalize_values = config.normalize_values
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.contiguous(memory_format=torch.channels_last)

    def policy(self, observations: Tensor) -> Tensor:
        """The parameters [B, P] of each observation's `distribution`."""
        parameters: Tensor = self.policy_head(self._features(observations))
        return parameters

    def value(self, observations: Tensor) -> Tensor:
        """The value [B] of each observation."""
        values: Tensor = self.value_scale(self.value_head(self._features(observations)))
        return values.squeeze(-1)

    def unroll(self, observations: Tensor) -> Unroll:
        """Takes [T + 1, B, ...]. The last row is only bootstrapped from."""
        features = self._features(observations[:-1].flatten(0, 1))
        steps = (len(observations) - 1, -1)
        values = self.value_scale(self.value_head(features)).view(steps)
        with torch.no_grad():
            next_values = torch.cat([values[1:], self.value(observations[-1]).unsqueeze(0)])
        policy = self.distribution(self.policy_head(features).unflatten(0, steps))
        return Unroll(policy, values, next_values)

    def observe_targets(self, targets: Tensor, batch: Batch) -> None:
        """Lets the value's scale follow an update's targets, if the config asks for that."""
        if self._normalize_values:
            output_layer = cast(nn.Linear, self.value_head.output)
            self.value_scale.follow(batch.mean(targets), batch.variance(targets), output_layer)

    def hidden_weights(self) -> list[str]:
        """The names of all matrices and kernels but the two output layers'."""
        return [
            f"{name}.weight"
            for name, module in self.named_modules()
            if isinstance(module, nn.Linear | nn.Conv2d) and not name.endswith(".output")
        ]

    def _features(self, observations: Tensor) -> Tensor:
        features: Tensor = self.encoder(self.inputs(observations))
        return features


def _head(encoder: Encoder, layers: Sequence[int], outputs: int, gain: float) -> nn.Sequential:
    widths = [encoder.features, *layers]
    head = nn.Sequential(*dense(widths, encoder.activation))
    head.add_module("output", orthogonal(nn.Linear(widths[-1], outputs), gain))
    return head


class _WithLogStd(nn.Module):
    """Appends learned log deviations, the same for all observations, to the means."""

    def __init__(self, elements: int, initial: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((elements,), initial))

    def forward(self, means: Tensor) -> Tensor:
        return torch.cat([means, self.log_std.expand_as(means)], dim=-1)
