"""Joins chunks in host memory into one batch on the device."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from pronk.data.batch import Batch
from pronk.data.chunk import Chunk
from pronk.data.columns import map_columns
from pronk.data.spaces import Array, Spaces


class HostToDevice:
    """Builds batches. On a GPU, frames are copied as bytes on a stream that overlaps updates."""

    def __init__(self, spaces: Spaces, device: torch.device) -> None:
        self._spaces, self._device = spaces, device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._staging = Staging(pinned=True)

    def batch_of(self, chunks: Sequence[Chunk]) -> Batch:
        """Returns the batch once the copy is complete. Only the calling thread waits for it."""
        if self._stream is None:
            return Batch.from_chunk(Chunk.joined(chunks), self._spaces, self._device)
        with torch.cuda.stream(self._stream):
            batch = Batch.from_chunk(self._staging.joined(chunks), self._spaces, self._device)
        self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
        map_columns(self._record_stream, batch[:-1])
        return batch

    def _record_stream(self, column: Tensor) -> None:
        """Keeps CUDA from reusing a column's memory while an update is still reading it."""
        if column.is_cuda:
            column.record_stream(torch.cuda.default_stream(self._device))


class Staging:
    """A reusable buffer for each column, because pinning memory takes longer than filling it."""

    def __init__(self, *, pinned: bool) -> None:
        self._pinned = pinned
        self._buffers: defaultdict[int, Array] = defaultdict(lambda: np.empty(0, np.uint8))

    def joined(self, chunks: Sequence[Chunk]) -> Chunk:
        """As `Chunk.joined`, but the next call overwrites it."""
        indexes = count()
        return Chunk(*map_columns(lambda *columns: self._join(next(indexes), columns), *chunks))

    def _join(self, index: int, columns: Sequence[Array]) -> Array:
        size, first = sum(column.nbytes for column in columns), columns[0]
        if len(self._buffers[index]) < size:
            buffer = torch.empty(size, dtype=torch.uint8, pin_memory=self._pinned)
            self._buffers[index] = buffer.numpy()
        out = self._buffers[index][:size].view(first.dtype)
        return np.concatenate(columns, axis=1, out=out.reshape(len(first), -1, *first.shape[2:]))
