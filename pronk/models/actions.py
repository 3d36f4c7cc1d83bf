"""From a policy head's outputs to a distribution over every part of the action."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from pronk.distributions import Categorical, Distribution, Gaussian, Joint
from pronk.errors import InputError
from pronk.spaces import MASK, Leaf, Spaces, is_choice, shape_of, value_range

ILLEGAL = -1e9
"""The logit of a masked choice. Being finite, it keeps entropies and their gradients finite."""


class ActionLayout(nn.Module):
    """Parameters [..., P] are the logits that a mask covers, then the other parts', in order."""

    def __init__(self, spaces: Spaces, initial_log_std: float) -> None:
        super().__init__()
        self._mask_size = int(spaces.choices.sum())
        if MASK in spaces.observations and spaces.observations[MASK].shape != (self._mask_size,):
            raise InputError(
                f"{MASK} has {math.prod(shape_of(spaces.observations[MASK]))} elements, and the "
                f"Discrete and MultiDiscrete actions have {self._mask_size} choices in all"
            )
        self._parts = {
            name: _Normal(leaf, initial_log_std) if isinstance(leaf, Box) else _Choices(leaf)
            for name, leaf in sorted(spaces.actions.items(), key=lambda x: not is_choice(x[1]))
        }
        self._names = list(spaces.actions)
        self.parts = nn.ModuleList(self._parts.values())
        self._widths = [part.width for part in self._parts.values()]
        self.width = sum(self._widths)

    def masked(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return outputs.where(
            functional.pad(mask, (0, self.width - self._mask_size), value=1), ILLEGAL
        )

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        """[*shape, P]: added to parameters, it makes their mode a sample.

        So an actor draws a whole chunk's at once, and each step then costs it one sum.
        """
        return torch.cat([part.noise(shape, generator) for part in self._parts.values()], dim=-1)

    def forward(self, parameters: Tensor) -> Joint:
        shares = parameters.split(self._widths, -1) if len(self._widths) > 1 else [parameters]
        made = {
            n: part.forward(x) for (n, part), x in zip(self._parts.items(), shares, strict=True)
        }
        return Joint({name: made[name] for name in self._names}, parameters.ndim - 1)


class _Choices(nn.Module):
    """A Discrete, a MultiDiscrete, or a MultiBinary as choices of two."""

    places: Tensor | None
    padding: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        counts = value_range(leaf)[1]
        self.width = int(counts.sum())
        self._shape = (*counts.shape, int(counts.max()))
        # Elements with fewer choices than the most are padded with illegal ones.
        padding = np.arange(counts.max()) >= counts[..., None]
        places = torch.tensor((~padding).cumsum() - 1) if padding.any() else None
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("padding", torch.tensor(padding.ravel()), persistent=False)

    def noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        """Gumbel's. A draw of 0 would rule a choice out, even the only legal one."""
        draws = torch.rand(*shape, self.width, generator=generator).clamp_(min=1e-30)
        return draws.log_().neg_().log_().neg_()

    def forward(self, logits: Tensor) -> Distribution:
        if self.places is not None:
            logits = logits.index_select(-1, self.places).masked_fill(self.padding, 2 * ILLEGAL)
        return Categorical(logits.unflatten(-1, self._shape) if self._shape[1:] else logits)


class _Normal(nn.Module):
    """A Box, with learned deviations that are the same for all observations."""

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
