"""Action distributions.

These do without `torch.distributions`, whose checks and broadcasting cost more than a small
network's whole forward pass. A sample is the mode, once `ActionLayout.noise` is added to the
parameters.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from gymnasium.spaces import Box
from torch import Tensor

from pronk.data.spaces import Spaces, shape_of
from pronk.data.tensors import Tensors

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_LARGEST_TANH = 1 - 1e-6


class Distribution(Protocol):
    """Independent distributions, one for each element of a tensor. All results have its shape."""

    def mode(self) -> Tensor: ...

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...

    def kl(self, other: Any) -> Tensor:
        """Returns KL(self || other), where `other` is of the same class."""


class Categorical:
    """One of P choices, from unnormalised logits [..., P]. Actions are int64 [...]."""

    def __init__(self, logits: Tensor) -> None:
        self._logits = logits
        self._normalized: dict[bool, Tensor] = {}

    def mode(self) -> Tensor:
        return self._logits.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_probs.gather(-1, actions.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self._log_probs.exp() * self._log_probs).sum(-1)

    def kl(self, other: "Categorical") -> Tensor:
        return (self._log_probs.exp() * (self._log_probs - other._log_probs)).sum(-1)

    @property
    def _log_probs(self) -> Tensor:
        # Cache by grad mode, because a result computed under no_grad can't be used in a loss.
        wants_gradients = torch.is_grad_enabled()
        if wants_gradients not in self._normalized:
            self._normalized[wants_gradients] = self._logits.log_softmax(-1)
        return self._normalized[wants_gradients]


class Gaussian:
    """Independent normal distributions. `bounds` holds the lowest and the highest action."""

    def __init__(self, mean: Tensor, log_std: Tensor, bounds: Tensor) -> None:
        self._mean, self._log_std, self._bounds = mean, log_std, bounds

    def mode(self) -> Tensor:
        return self._mean

    def log_prob(self, actions: Tensor) -> Tensor:
        deviations = (actions - self._mean) / self._log_std.exp()
        return -(0.5 * deviations.square() + self._log_std + _LOG_SQRT_2PI)

    def entropy(self) -> Tensor:
        return (0.5 + self._log_std + _LOG_SQRT_2PI).expand_as(self._mean)

    def kl(self, other: "Gaussian") -> Tensor:
        return _normal_kl(self._mean, self._log_std, other._mean, other._log_std)

    def overshoot(self) -> Tensor:
        return (self._mean - self._mean.clamp(self._bounds[0], self._bounds[1])).square()


class SquashedGaussian:
    """The tanh of a normal distribution, stretched to `centre` plus or minus `radius`.

    It holds standard `noise`, so `mode` is a sample that gradients flow through. Densities are
    those of the tanh, which makes them independent of the action's units.
    """

    def __init__(
        self, mean: Tensor, log_std: Tensor, noise: Tensor, centre: Tensor, radius: Tensor
    ) -> None:
        self._mean, self._log_std, self._noise = mean, log_std, noise
        self._centre, self._radius = centre, radius
        self._sample = mean + log_std.exp() * noise

    def mode(self) -> Tensor:
        return self._centre + self._radius * self._sample.tanh()

    def log_prob(self, actions: Tensor) -> Tensor:
        squashed = (actions - self._centre) / self._radius.clamp(min=1e-30)
        squashed = squashed.clamp(-_LARGEST_TANH, _LARGEST_TANH)
        sample = 0.5 * ((1 + squashed).log() - (1 - squashed).log())
        return self._log_density(sample, (sample - self._mean) / self._log_std.exp())

    def entropy(self) -> Tensor:
        """Returns an estimate from the one sample, since there is no closed form."""
        return -self._log_density(self._sample, self._noise)

    def kl(self, other: "SquashedGaussian") -> Tensor:
        return _normal_kl(self._mean, self._log_std, other._mean, other._log_std)

    def _log_density(self, sample: Tensor, noise: Tensor) -> Tensor:
        size = sample.abs()  # This form of log(1 - tanh(x) ** 2) is finite for any x.
        log_slope = 2 * (math.log(2) - size - (1 + (-2 * size).exp()).log())
        return -(0.5 * noise.square() + self._log_std + _LOG_SQRT_2PI + log_slope)


def _normal_kl(mean: Tensor, log_std: Tensor, other_mean: Tensor, other_log_std: Tensor) -> Tensor:
    log_ratio = log_std - other_log_std
    shift = (mean - other_mean) / other_log_std.exp()
    return 0.5 * ((2 * log_ratio).exp() + shift.square() - 1) - log_ratio


class Joint:
    """A batch of distributions over whole actions, whose parts and elements are independent."""

    def __init__(self, parts: Mapping[str, Distribution], batch_axes: int) -> None:
        self._parts = parts
        self._batch_axes = batch_axes

    def mode(self) -> Tensors:
        return {name: part.mode() for name, part in self._parts.items()}

    def log_prob(self, actions: Tensors) -> Tensor:
        return self._total(part.log_prob(actions[name]) for name, part in self._parts.items())

    def entropy(self) -> Tensor:
        return self._total(part.entropy() for part in self._parts.values())

    def kl(self, other: "Joint") -> Tensor:
        return self._total(part.kl(other._parts[name]) for name, part in self._parts.items())

    def overshoot(self) -> Tensor | None:
        """The squared distance of the Box parts' means beyond their bounds; None with no Box."""
        terms = [part.overshoot() for part in self._parts.values() if isinstance(part, Gaussian)]
        return self._total(terms) if terms else None

    def _total(self, terms: Iterable[Tensor]) -> Tensor:
        axes = self._batch_axes
        first, *others = (x.flatten(axes).sum(-1) if x.ndim > axes else x for x in terms)
        return sum(others, first)


def collapsed_entropy(spaces: Spaces) -> float:
    """Returns the entropy of a nearly deterministic policy.

    That is one with 99.9% on one choice of each discrete action, and standard deviations of 0.01.
    """
    per_number = 0.5 + math.log(0.01) + _LOG_SQRT_2PI
    per_choice = 0.008
    return sum(
        math.prod(shape_of(leaf)) * (per_number if isinstance(leaf, Box) else per_choice)
        for leaf in spaces.actions.values()
    )


class GroupedCategorical(NamedTuple):
    """A `Distribution` whose actions and results are in the action space's own order and shape."""

    groups: Sequence[Categorical]
    sizes: list[int]
    """The number of elements in each group."""
    order: Tensor
    """The elements' flat indexes, group after group."""
    inverse_order: Tensor
    """The index in `order` of each element."""
    shape: tuple[int, ...]

    def mode(self) -> Tensor:
        return self._joined(group.mode() for group in self.groups)

    def log_prob(self, actions: Tensor) -> Tensor:
        slices = (
            actions.flatten(-len(self.shape)).index_select(-1, self.order).split(self.sizes, -1)
        )
        return self._joined(group.log_prob(x) for group, x in zip(self.groups, slices, strict=True))

    def entropy(self) -> Tensor:
        return self._joined(group.entropy() for group in self.groups)

    def kl(self, other: "GroupedCategorical") -> Tensor:
        return self._joined(p.kl(q) for p, q in zip(self.groups, other.groups, strict=True))

    def _joined(self, results: Iterable[Tensor]) -> Tensor:
        flat = torch.cat(list(results), -1).index_select(-1, self.inverse_order)
        return flat.reshape(flat.shape[:-1] + self.shape)
