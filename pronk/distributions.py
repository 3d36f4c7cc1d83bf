"""Action distributions, each a view of one tensor of parameters [..., P].

These do without `torch.distributions`, whose checks and broadcasting cost more than a small
network's whole forward pass.
"""

import math
from typing import Protocol

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(Protocol):
    """A batch of distributions over actions."""

    def sample(self, generator: torch.Generator | None = None) -> Tensor: ...

    def mode(self) -> Tensor: ...

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


class Categorical:
    """One of P choices, from unnormalised logits. Actions are int64 [...]."""

    def __init__(self, parameters: Tensor) -> None:
        self._logits = parameters

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        # The Gumbel-max trick, which needs no normalising.
        noise = torch.rand(self._logits.shape, generator=generator, device=self._logits.device)
        return (self._logits - noise.log_().neg_().log_()).argmax(-1)

    def mode(self) -> Tensor:
        return self._logits.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._logits.log_softmax(-1).gather(-1, actions.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        log_probs = self._logits.log_softmax(-1)
        return -(log_probs.exp() * log_probs).sum(-1)


class Gaussian:
    """Independent normals, from P/2 means and then their log deviations. Actions are [..., P/2]."""

    def __init__(self, parameters: Tensor) -> None:
        self._mean, self._log_std = parameters.chunk(2, dim=-1)

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        noise = torch.randn(self._mean.shape, generator=generator, device=self._mean.device)
        return torch.addcmul(self._mean, noise, self._log_std.exp())

    def mode(self) -> Tensor:
        return self._mean

    def log_prob(self, actions: Tensor) -> Tensor:
        deviations = (actions - self._mean) / self._log_std.exp()
        return -(0.5 * deviations.square() + self._log_std + _LOG_SQRT_2PI).sum(-1)

    def entropy(self) -> Tensor:
        return (0.5 + self._log_std + _LOG_SQRT_2PI).sum(-1)


def collapsed_entropy(space: Box | Discrete) -> float:
    """The entropy of a policy that hardly explores: 99.9% on one choice, or deviations of 0.01."""
    if isinstance(space, Discrete):
        return 0.008
    return math.prod(space.shape) * (0.5 + math.log(0.01) + _LOG_SQRT_2PI)
