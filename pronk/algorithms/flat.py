"""Puts many tensors side by side in one buffer."""

from collections.abc import Sequence

import torch
from torch import Tensor


@torch.no_grad()
def flatten(tensors: Sequence[Tensor]) -> Tensor:
    """Returns a new flat buffer, of which the dense `tensors` become views with the same layout."""
    flat, start = tensors[0].new_empty(sum(tensor.numel() for tensor in tensors)), 0
    for tensor in tensors:
        tensor.data = flat.as_strided(tensor.shape, tensor.stride(), start).copy_(tensor)
        start += tensor.numel()
    return flat
