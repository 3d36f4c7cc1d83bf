"""From a policy head's outputs to a distribution over every part of the action."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from pronk.data.spaces import MASK, Array, Leaf, Spaces, is_choice, shape_of, value_range
from pronk.errors import InputError
from pronk.models.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    GroupedCategorical,
    Joint,
    SquashedGaussian,
)
from pronk.models.sizes import policy_width

ILLEGAL = -1e9
"""The logit of a masked choice. Being finite, it keeps entropies and their gradients finite."""

_MAX_PADDING = 1024
_LOWEST_LOG_STD, _HIGHEST_LOG_STD = -5.0, 2.0


class ActionLayout(nn.Module):
    """Builds the action distribution from a policy head's outputs [..., P].

    The logits of the Discrete and MultiDiscrete parts come first, in the order of the action mask.
    The parameters of the other parts follow.
    """

    def __init__(self, spaces: Spaces, initial_log_std: float, squashes: bool = False) -> None:
        """With `squashes`, Box actions come from a `SquashedGaussian`, and not a `Gaussian`."""
        super().__init__()
        policy_width(spaces.actions)  # It refuses too many choices.
        normal = _SquashedNormal if squashes else _Normal
        self._mask_size = int(spaces.choices.sum())
        if MASK in spaces.observations and spaces.observations[MASK].shape != (self._mask_size,):
            raise InputError(
                f"{MASK} has {math.prod(shape_of(spaces.observations[MASK]))} elements, and the "
                f"Discrete and MultiDiscrete actions have {self._mask_size} choices in all"
            )
        self._parts = {
            name: normal(leaf, initial_log_std) if isinstance(leaf, Box) else _choices(leaf)
            for name, leaf in sorted(spaces.actions.items(), key=lambda x: not is_choice(x[1]))
        }
        self._names = list(spaces.actions)
        self.parts = nn.ModuleList(self._parts.values())
        self._widths = [part.width for part in self._parts.values()]
        self.width = sum(self._widths)

    def masked(self, outputs: Tensor, mask: Tensor) -> Tensor:
        """Sets the logits of the choices that `mask` rules out to `ILLEGAL`."""
        return outputs.where(
            functional.pad(mask, (0, self.width - self._mask_size), value=1), ILLEGAL
        )

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        """Returns noise [*shape, P]. Once it is added to the parameters, their mode is a sample.

        An actor draws a whole chunk's noise at once, so sampling costs only one addition per step.
        """
        return torch.cat([part.noise(shape, generator) for part in self._parts.values()], dim=-1)

    def forward(self, parameters: Tensor) -> Joint:
        slices = parameters.split(self._widths, -1) if len(self._widths) > 1 else [parameters]
        distributions = {
            n: part.forward(x) for (n, part), x in zip(self._parts.items(), slices, strict=True)
        }
        return Joint({name: distributions[name] for name in self._names}, parameters.ndim - 1)


def held_noise(
    fresh: Tensor, places: Tensor, steps: int, generator: torch.Generator | None
) -> Tensor:
    """Repeats rows of the noise `fresh` [T, N, K], for `steps ** (1 - place)` steps on average.

    This makes exploration coherent. `places` is [T, N]. If it is [N], there is only one
    step, and nothing is repeated.
    """
    if places.ndim < 2 or steps == 1:
        return fresh
    chances = ((places - 1) * math.log(steps)).exp()
    redraws = (torch.rand(places.shape, generator=generator) < chances).long()
    rows = redraws.cumsum(0) - redraws[:1]
    return fresh.gather(0, rows.unsqueeze(-1).expand_as(fresh))


def _choices(leaf: Leaf) -> "_Choices | _RaggedChoices":
    counts = value_range(leaf)[1]
    is_ragged = counts.size * counts.max() > 2 * counts.sum() + _MAX_PADDING
    return _RaggedChoices(counts) if is_ragged else _Choices(counts)


def _gumbel(shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
    """Returns Gumbel noise. Without the clamp, a draw of 0 could rule out the only legal choice."""
    return torch.rand(shape, generator=generator).clamp_(min=1e-30).log_().neg_().log_().neg_()


class _Choices(nn.Module):
    """The categorical head of a Discrete, a MultiDiscrete, or a MultiBinary (two choices each)."""

    indexes: Tensor | None
    padding: Tensor

    def __init__(self, counts: Array) -> None:
        super().__init__()
        self.width = int(counts.sum())
        self._shape = (*counts.shape, int(counts.max()))
        # Pad every element to the largest number of choices, using illegal logits.
        padding = np.arange(counts.max()) >= counts[..., None]
        indexes = torch.tensor((~padding).cumsum() - 1) if padding.any() else None
        self.register_buffer("indexes", indexes, persistent=False)
        self.register_buffer("padding", torch.tensor(padding.ravel()), persistent=False)

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        return _gumbel((*shape, self.width), generator)

    def forward(self, logits: Tensor) -> Categorical:
        if self.indexes is not None:
            logits = logits.index_select(-1, self.indexes).masked_fill(self.padding, 2 * ILLEGAL)
        return Categorical(logits.unflatten(-1, self._shape) if self._shape[1:] else logits)


class _RaggedChoices(nn.Module):
    """A MultiDiscrete whose elements differ so much in size that padding them all would be costly.

    Elements are grouped by the power of two above their size, and padded only within a group.
    """

    logit_order: Tensor
    element_order: Tensor
    inverse_order: Tensor

    def __init__(self, counts: Array) -> None:
        super().__init__()
        self.width = int(counts.sum())
        self._shape = counts.shape
        counts = counts.ravel()
        powers = np.ceil(np.log2(counts))
        self._groups = [_Choices(counts[powers == power]) for power in np.unique(powers)]
        self.groups = nn.ModuleList(self._groups)
        elements = powers.argsort(kind="stable")
        for name, order in {
            "logit_order": powers.repeat(counts).argsort(kind="stable"),
            "element_order": elements,
            "inverse_order": elements.argsort(),
        }.items():
            self.register_buffer(name, torch.tensor(order), persistent=False)
        self._sizes = np.unique(powers, return_counts=True)[1].tolist()

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        return _gumbel((*shape, self.width), generator)

    def forward(self, logits: Tensor) -> Distribution:
        slices = logits.index_select(-1, self.logit_order).split(
            [x.width for x in self._groups], -1
        )
        groups = [group.forward(x) for group, x in zip(self._groups, slices, strict=True)]
        return GroupedCategorical(
            groups, self._sizes, self.element_order, self.inverse_order, self._shape
        )


class _Normal(nn.Module):
    """The Gaussian head of a Box. Its learned standard deviations don't depend on the state."""

    bounds: Tensor

    def __init__(self, leaf: Box, initial_log_std: float) -> None:
        super().__init__()
        self.width = math.prod(leaf.shape)
        self.log_std = nn.Parameter(torch.full(leaf.shape, initial_log_std))
        self.register_buffer("bounds", torch.tensor(np.stack([leaf.low, leaf.high])).float(), False)

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        return torch.randn(*shape, self.width, generator=generator) * self.log_std.exp().flatten()

    def forward(self, means: Tensor) -> Distribution:
        return Gaussian(
            means.reshape(means.shape[:-1] + self.log_std.shape), self.log_std, self.bounds
        )


class _SquashedNormal(nn.Module):
    """A Box's head whose deviations depend on the state, and whose actions stay within bounds.

    Its parameters are the means, the deviations before they are bounded, and the standard noise.
    The network must leave that last third at zero.
    """

    centre: Tensor
    radius: Tensor

    def __init__(self, leaf: Box, initial_log_std: float) -> None:
        super().__init__()
        self.width = 3 * math.prod(leaf.shape)
        self._shape = leaf.shape
        low, high = torch.tensor(np.stack([leaf.low, leaf.high])).double()
        self.register_buffer("centre", ((high + low) / 2).float(), persistent=False)
        self.register_buffer("radius", ((high - low) / 2).float(), persistent=False)
        start = (initial_log_std - _LOWEST_LOG_STD) / (_HIGHEST_LOG_STD - _LOWEST_LOG_STD)
        self._shift = torch.logit(torch.tensor(start), eps=0.01).item()

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        size = self.width // 3
        return functional.pad(torch.randn(*shape, size, generator=generator), (2 * size, 0))

    def forward(self, parameters: Tensor) -> Distribution:
        means, spreads, noise = (
            x.reshape(x.shape[:-1] + self._shape) for x in parameters.split(self.width // 3, -1)
        )
        fractions = (spreads + self._shift).sigmoid()
        log_stds = _LOWEST_LOG_STD + (_HIGHEST_LOG_STD - _LOWEST_LOG_STD) * fractions
        return SquashedGaussian(means, log_stds, noise, self.centre, self.radius)
