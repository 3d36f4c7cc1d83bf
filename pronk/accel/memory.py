"""Tracks which nodes hold the contents of tensors' storages while a function is traced.

Torch's views and in-place operations share storage, and ONNX has neither. So the tracer ignores
view operations, and works out each read and write from the tensor's offset, shape and strides.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.accel import nodes
from pronk.accel.nodes import Node, UntraceableError
from pronk.data.spaces import Array


class _Extent(NamedTuple):
    """A stretch of a storage. The elements of `contents` are in the order of the memory."""

    start: int
    stop: int
    contents: Node

    def within(self, start: int, stop: int) -> list["_Extent"]:
        start, stop = max(start, self.start), min(stop, self.stop)
        if start >= stop:
            return []
        if (start, stop) == self[:2]:
            return [self]
        part = nodes.sliced(nodes.flat(self.contents), [start - self.start], [stop - start])
        return [_Extent(start, stop, part)]


class Memory:
    """The storages that a trace has seen. One that has no extents is constant so far."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._storages: dict[int, torch.UntypedStorage] = {}  # Held, so no address is reused.
        self._extents: dict[int, list[_Extent]] = {}

    def __contains__(self, tensor: Tensor) -> bool:
        return address(tensor) in self._storages

    def add(self, tensor: Tensor) -> None:
        if tensor not in self:
            self._storages[address(tensor)] = storage = tensor.untyped_storage()
            self.nbytes += storage.nbytes()

    def varies(self, tensor: Tensor) -> bool:
        return tensor.numel() > 0 and address(tensor) in self._extents

    def read(self, tensor: Tensor) -> Node:
        if not self.varies(tensor):
            return nodes.constant(tensor.numpy(force=True))
        axes = _axes_by_stride(tensor)
        start = int(tensor.storage_offset())
        sizes = [tensor.shape[i] for i in axes]
        strides = [tensor.stride(i) for i in axes]
        stop = start + 1 + sum((n - 1) * x for n, x in zip(sizes, strides, strict=True))
        extent = self._covering(tensor, start, stop)
        found = _strided(extent.contents, start - extent.start, sizes, strides)
        if found is None:
            return nodes.picked(extent.contents, _places(tensor) - extent.start)
        found = nodes.transposed(found, np.argsort(axes).tolist())
        shape = [size if i in axes else 1 for i, size in enumerate(tensor.shape)]
        return nodes.expanded(nodes.reshaped(found, shape), tensor.shape)

    def write(self, tensor: Tensor, contents: Node) -> None:
        """Records that `tensor` now holds `contents`, which has its shape."""
        self.add(tensor)
        count = tensor.numel()
        if not count:
            return
        axes = _axes_by_stride(tensor)
        start = int(tensor.storage_offset())
        length = tensor.untyped_storage().nbytes() // tensor.itemsize
        if count < length and not self.varies(tensor):
            before = nodes.constant(whole_storage(tensor).numpy())
            self._extents[address(tensor)] = [_Extent(0, length, before)]
        if tensor.squeeze().permute(np.argsort(np.argsort(axes)).tolist()).is_contiguous():
            squeezed = nodes.reshaped(contents, tensor.squeeze().shape)
            contents = nodes.transposed(squeezed, np.argsort(np.argsort(axes)).tolist())
            new = _Extent(start, start + count, contents)
        else:
            before = nodes.flat(self._covering(tensor, 0, length).contents)
            inputs = [before, nodes.integers(_places(tensor).ravel()), nodes.flat(contents)]
            new = _Extent(0, length, nodes.node("ScatterElements", inputs, [length], before.dtype))
        old = self._extents.get(address(tensor), [])
        self._extents[address(tensor)] = [
            *(part for extent in old for part in extent.within(0, new.start)),
            new,
            *(part for extent in old for part in extent.within(new.stop, length)),
        ]

    def _covering(self, tensor: Tensor, start: int, stop: int) -> _Extent:
        """Returns one extent that includes the elements from `start` to `stop`."""
        extents = self._extents[address(tensor)]
        if extents[0].contents.dtype.itemsize != tensor.itemsize:
            raise UntraceableError("a tensor is viewed as another dtype")
        for extent in extents:
            if extent.start <= start and stop <= extent.stop:
                return extent
        whole = nodes.joined([nodes.flat(extent.contents) for extent in extents], 0)
        extents[:] = [_Extent(0, extents[-1].stop, whole)]
        return extents[0]


def address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def whole_storage(tensor: Tensor) -> Tensor:
    """Returns a flat view of all the storage that `tensor` is in."""
    return tensor.detach().as_strided(
        [tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0
    )


def _axes_by_stride(tensor: Tensor) -> list[int]:
    """The axes along which the address changes, outermost first."""
    axes = (i for i, size in enumerate(tensor.shape) if size > 1 and tensor.stride(i))
    return sorted(axes, key=tensor.stride, reverse=True)


def _places(tensor: Tensor) -> Array:
    """Returns the index of each of the tensor's elements in its storage."""
    indexes = torch.arange(len(whole_storage(tensor)))
    return indexes.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).numpy()


def _strided(x: Node, start: int, sizes: Sequence[int], strides: Sequence[int]) -> Node | None:
    """Returns a strided view of the elements of `x` as a slice, if a slice can express it."""
    count = math.prod(sizes)
    steps = [math.prod(x.shape), *strides, 1]
    if list(strides) == [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]:
        part = x if count == steps[0] else nodes.sliced(nodes.flat(x), [start], [count])
        return nodes.reshaped(part, sizes)
    if any(outer % inner for outer, inner in pairwise(steps)):
        return None
    frame = [outer // inner for outer, inner in pairwise(steps)]
    starts = [int(i) for i in np.unravel_index(start, frame)]
    if (np.add(starts, [*sizes, 1]) > frame).any():
        return None
    axes = len(sizes) + (frame[-1] > 1)
    part = nodes.sliced(nodes.reshaped(x, frame[:axes]), starts[:axes], [*sizes, 1][:axes])
    return nodes.reshaped(part, sizes)
