"""One-hot encoding of Discrete and MultiDiscrete values."""

import torch
from torch import Tensor, nn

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
