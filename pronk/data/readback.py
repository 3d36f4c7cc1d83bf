"""Copies tensors from a GPU without stopping the host until their values are needed."""

from typing import Generic, TypeVar

import torch
from torch import Tensor

from pronk.data.trees import map_leaves, tree_leaves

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
