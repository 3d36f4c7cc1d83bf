"""The encoder for a table of numbers, such as one with a row for each nearby vehicle."""

import torch
from torch import Tensor, nn

from pronk.models.layers import Chain, dense, orthogonal
from pronk.models.sizes import ROW_WIDTH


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
