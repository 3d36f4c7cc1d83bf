"""Named tensors: parts of observations and actions, and recurrent state."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

Tensors = dict[str, Tensor]


def torch_dtype(dtype: DTypeLike | None) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def cleared(tensors: Mapping[str, Tensor], rows: Tensor) -> Tensors:
    """Returns copies of `tensors` [B, ...], with zeros where `rows` [B] is true."""
    return {
        name: torch.where(rows.view(-1, *[1] * (x.ndim - 1)), x.new_zeros(()), x)
        for name, x in tensors.items()
    }
