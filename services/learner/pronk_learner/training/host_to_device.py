"""From chunks in the CPU's memory to one batch on the device."""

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
    """To a GPU, frames go as single bytes, on a stream that overlaps the updates."""

    def __init__(self, spaces: Spaces, device: torch.device) -> None:
        self._spaces, self._device = spaces, device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._staging = Staging(pinned=True)

    def batch_of(self, chunks: Sequence[Chunk]) -> Batch:
        """Waits until it is whole, which holds up only the calling thread."""
        if self._stream is None:
            return Batch.from_chunk(Chunk.joined(chunks), self._spaces, self._device)
        with torch.cuda.stream(self._stream):
            batch = Batch.from_chunk(self._staging.joined(chunks), self._spaces, self._device)
        self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
        map_columns(self._lend, batch[:-1])
        return batch

    def _lend(self, column: Tensor) -> None:
        """Or its memory could go to the next batch while an update still reads it."""
        if column.is_cuda:
            column.record_stream(torch.cuda.default_stream(self._device))


class Staging:
    """A buffer for each column, kept because pinning memory takes longer than filling it."""

    def __init__(self, *, pinned: bool) -> None:
        self._pinned = pinned
        self._buffers: defaultdict[int, Array] = defaultdict(lambda: np.empty(0, np.uint8))

    def joined(self, chunks: Sequence[Chunk]) -> Chunk:
        """As `Chunk.joined`, but the next call overwrites it."""
        places = count()
        return Chunk(*map_columns(lambda *columns: self._join(next(places), columns), *chunks))

    def _join(self, place: int, columns: Sequence[Array]) -> Array:
        size, first = sum(column.nbytes for column in columns), columns[0]
        if len(self._buffers[place]) < size:
            buffer = torch.empty(size, dtype=torch.uint8, pin_memory=self._pinned)
            self._buffers[place] = buffer.numpy()
        room = self._buffers[place][:size].view(first.dtype)
        return np.concatenate(columns, axis=1, out=room.reshape(len(first), -1, *first.shape[2:]))
