"""A distribution over a MultiDiscrete whose elements are computed in groups of similar size."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pronk.models.distributions import Categorical


class GroupedCategorical(NamedTuple):
    """A `Distribution` whose actions and results are in the action space's own order and shape."""

    groups: Sequence[Categorical]
    sizes: list[int]
    """The number of elements in each group."""
    order: Tensor
    """The elements' flat indexes, group after group."""
    places: Tensor
    """The inverse of `order`."""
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
        flat = torch.cat(list(results), -1).index_select(-1, self.places)
        return flat.reshape(flat.shape[:-1] + self.shape)
