"""The encoder for a set of entities (Zaheer et al. 2017, "Deep Sets")."""

import torch
from torch import Tensor, nn

from pronk.models.layers import Chain, dense
from pronk.models.sizes import ENTITY_LAYERS


class EntitySet(nn.Module):
    """Maps the rows [B, L, 1 + F] of a `PaddedSet` to features that ignore order and padding.

    The same layers encode every entity. The result joins their maximum, their mean and the
    logarithm of their number.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = Chain(*dense([features, *ENTITY_LAYERS], "relu"))

    def forward(self, rows: Tensor) -> Tensor:
        present = rows[..., :1]
        each = self.layers.forward(rows[..., 1:]) * present  # After a ReLU, 0 is the lowest value.
        count = present.sum(1)
        return torch.cat([each.amax(1), each.sum(1) / count.clamp(min=1), count.log1p()], dim=1)
