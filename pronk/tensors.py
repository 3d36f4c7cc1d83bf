"""Named tensors on their way to and from files and the weight store."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pronk.errors import RunError
from pronk.spaces import Array


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies, on the same device, that training can't change."""
    layout = torch.contiguous_format
    return {name: t.detach().clone(memory_format=layout) for name, t in tensors.items()}


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """Everything that is published or saved passes here, so this is where a NaN is stopped."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise RunError(f"{name} is no longer finite; lower algo.lr, or scale the observations")
    return arrays


@torch.no_grad()
def assign(tensors: Mapping[str, Tensor], arrays: Mapping[str, Array]) -> None:
    """Overwrites `tensors` in place, whatever their device and memory format."""
    if tensors.keys() != arrays.keys():
        raise ValueError(f"the names differ in {sorted(tensors.keys() ^ arrays.keys())}")
    for name, tensor in tensors.items():
        if tensor.shape != arrays[name].shape:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, not {arrays[name].shape}")
        tensor.copy_(torch.from_numpy(arrays[name]))
