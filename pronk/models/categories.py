"""Encodes categories: Discrete and MultiDiscrete values, and grids of tile codes."""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pronk.accel.layers import summed_embeddings
from pronk.data.layouts import MAX_CODES, Layout, code_count, fits_one_hots
from pronk.data.spaces import Leaf, value_range


class OneHot(nn.Module):
    """Encodes values [B, ...] as the concatenated one-hots [B, `width`] of their elements."""

    offsets: Tensor

    def __init__(self, leaf: Leaf, from_zero: bool = False) -> None:
        """`from_zero` is for values that ignore the space's `start`, as sampled actions do."""
        super().__init__()
        start, counts = (torch.tensor(x).flatten() for x in value_range(leaf))
        self.width = int(counts.sum())
        offsets = counts.cumsum(0) - counts - (0 if from_zero else start)
        self.register_buffer("offsets", offsets, persistent=False)

    def forward(self, choices: Tensor) -> Tensor:
        places = choices.reshape(-1, len(self.offsets)).long() + self.offsets
        zeros = torch.zeros(places.shape[0], self.width, device=places.device)
        return zeros.scatter_(1, places, 1.0)


class TileCodes(nn.Module):
    """Maps grids [B, ...] to features [B, ..., F] for each cell. It has nothing to train.

    A cell's features are one-hots if the space allows only a few codes. Otherwise one-hots would
    be too wide, so each code has a fixed random vector, and a cell sums those of its channels. Its
    scaled values follow, in case the grid is really a tiny image.
    """

    table: Tensor
    offsets: Tensor

    def __init__(self, box: Box, layout: Layout) -> None:
        super().__init__()
        self._channel_axis = 1 + layout.axes.find("C")  # 0 if there is none.
        channels = box.shape[self._channel_axis - 1] if self._channel_axis else 1
        self._low, codes, self._width = int(box.low.min()), code_count(box), layout.shape[-1]
        # NumPy promises that RandomState's stream never changes, so checkpoints needn't hold this.
        signs = np.random.RandomState(0).randint(2, size=(channels, MAX_CODES, self._width)) - 0.5
        table = torch.tensor(signs / channels**0.5, dtype=torch.float32)
        if fits_one_hots(channels, codes):  # A code beyond the space's bounds keeps its vector.
            table[:, :codes] = torch.eye(self._width).view(channels, codes, -1)
        else:
            values = torch.arange(MAX_CODES) / (codes - 1)
            table[..., -channels:] = values[:, None] * torch.eye(channels)[:, None]
        self.register_buffer("table", table.flatten(0, 1), persistent=False)
        self.register_buffer("offsets", MAX_CODES * torch.arange(channels), persistent=False)

    def forward(self, grids: Tensor) -> Tensor:
        cells = grids.movedim(self._channel_axis, -1) if self._channel_axis else grids.unsqueeze(-1)
        rows = ((cells.long() - self._low) & (MAX_CODES - 1)) + self.offsets
        return summed_embeddings(rows, self.table)
