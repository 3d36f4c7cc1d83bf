"""The encoders for entities: a set of varying size, or a table with a row for each."""

import torch
from torch import Tensor, nn

from pronk.accel.layers import Chain
from pronk.models.layers import dense, orthogonal
from pronk.models.sizes import ENTITY_LAYERS, ROW_WIDTH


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


class Rows(nn.Module):
    """Maps tables [B, rows, columns] to the maximum and the mean of their rows' features.

    The same layers encode every row, so what is learned about one holds for all. Each row has a
    bias of its own, which starts at zero, so their order can come to matter.
    """

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.first = orthogonal(nn.Linear(columns, ROW_WIDTH), gain=1.0)
        nn.init.uniform_(self.first.bias, -(columns**-0.5), columns**-0.5)
        self.row_biases = nn.Parameter(torch.zeros(rows, ROW_WIDTH))
        self.layers = Chain(*dense([ROW_WIDTH, ROW_WIDTH], "relu"))

    def forward(self, tables: Tensor) -> Tensor:
        first = self.first.forward(tables) + self.row_biases
        each = self.layers.forward(first.flatten(0, 1).relu()).unflatten(0, (-1, first.shape[1]))
        return torch.cat([each.amax(1), each.mean(1)], dim=1)
