"""Named tensors, such as the parts of an observation, and their copies in host memory."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from pronk.data.spaces import Array
from pronk.data.trees import map_leaves, tree_leaves

Tensors = dict[str, Tensor]

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def torch_dtype(dtype: DTypeLike | None) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def as_signed(tensor: Tensor) -> Tensor:
    """Views unsigned integers that are wider than a byte as signed ones, which torch can index."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def on_device(values: Array, device: torch.device) -> Tensor:
    """Starts to copy an array to the device. On a CPU, the tensor shares its memory."""
    return moved(torch.from_numpy(values), device)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    if tensor.is_cpu and device.type == "cuda":  # A copy from pageable memory would block the CPU.
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def cleared(tensors: Mapping[str, Tensor], rows: Tensor) -> Tensors:
    """Returns copies of `tensors` [B, ...], with zeros where `rows` [B] is true."""
    return {
        name: torch.where(rows.view(-1, *[1] * (x.ndim - 1)), x.new_zeros(()), x)
        for name, x in tensors.items()
    }


Tree = TypeVar("Tree")


class Readback(Generic[Tree]):
    """Starts to copy nested tensors, as they are after the work that is queued so far."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._arrival: torch.cuda.Event | None = None
        if any(x.is_cuda for x in tree_leaves(tree, Tensor)):
            # Torch puts such copies in pinned memory.
            self._tree = map_leaves(lambda x: x.to("cpu", non_blocking=True), tree, Tensor)
            self._arrival = torch.cuda.Event(blocking=True)
            self._arrival.record()

    def result(self) -> Tree:
        """Waits for the copies, but not for any work that was queued after them."""
        if self._arrival:
            self._arrival.synchronize()
        return self._tree
