"""A replay buffer's observations, which are nearly all of its bytes. They may be kept on a GPU."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pronk.data.chunk import observation_layout
from pronk.data.nesting import Parts
from pronk.data.spaces import Array, Spaces
from pronk.data.tensors import Tensors, as_signed, on_device, torch_dtype

_PREFIX = "observations/"
_FIRST_ROWS = "first_rows"
_BEFORE_ALL_ROWS = np.iinfo(np.int32).min


class StoredObservations:
    """Has a slot for the T + 1 observations of each unroll, with each stacked frame only once.

    A part's frames are the rows of one table, so a draw is a single gather, whose indexes the CPU
    works out. The table's last row stays blank, for the frames from before an episode's start.
    """

    def __init__(self, spaces: Spaces, slots: int, steps: int) -> None:
        self._stacked = spaces.stacked
        self._slots = slots
        self._steps = steps
        self._layout = observation_layout(spaces, steps, 1)
        self.nbytes = slots * sum(column.nbytes for column in self._layout.values())
        self.device = torch.device("cpu")
        self._tables: Tensors = {}
        self._first_rows = np.empty((0, steps + 1), np.int32)
        """For each observation, the row at which its episode starts, if that is in the unroll."""

    def allocate(self, device: torch.device) -> None:
        """Makes room for them on `device`, in place of any that are stored."""
        self.device = device
        self._first_rows = np.empty((self._slots, self._steps + 1), np.int32)
        for name, ((rows, _, *shape), dtype) in self._layout.items():
            size = self._slots * rows + 1, *shape
            self._tables[name] = torch.empty(size, dtype=torch_dtype(dtype), device=device)
            as_signed(self._tables[name])[-1] = 0

    def put(self, slots: Array, observations: Tensors, reset: Array) -> None:
        """Stores `observations` [T + 1, B, ...]. `reset` is [B, T]."""
        for name in self._tables:
            frames = as_signed(observations[name]).to(self.device).transpose(0, 1)
            if name in self._stacked:
                frames = torch.cat([frames[:, 0], frames[:, 1:, -1]], dim=1)
            self._by_slot(name).index_copy_(0, self._indexes(slots % self._slots), frames)
        starts = np.full((len(slots), self._steps + 1), _BEFORE_ALL_ROWS)
        starts[:, 1:] = np.where(reset, np.arange(1, self._steps + 1), _BEFORE_ALL_ROWS)
        self._first_rows[slots] = np.maximum.accumulate(starts, axis=1)

    def take(self, name: str, slots: Array, rows: Array) -> Tensor:
        """Returns a part's observations at `rows` [..., N] of `slots` [N], as [..., N, ...]."""
        table = self._tables[name]
        length = self._layout[name].shape[0]
        indexes = slots % self._slots * length + rows
        if name in self._stacked:
            ages = np.arange(length - self._steps)[::-1]
            indexes = indexes[..., None] + ages[::-1]
            is_blank = rows[..., None] - ages < self._first_rows[slots, rows][..., None]
            indexes[is_blank] = len(table) - 1
        frames = as_signed(table).index_select(0, self._indexes(indexes.ravel()))
        return frames.view(*indexes.shape, *table.shape[1:]).view(table.dtype)

    def saved(self, slots: Array) -> Parts:
        """Returns a copy of some slots, in CPU memory."""
        piece = {_FIRST_ROWS: self._first_rows[slots]}
        for name, column in self._layout.items():
            frames = self._by_slot(name).index_select(0, self._indexes(slots))
            piece[_PREFIX + name] = frames.cpu().numpy().view(column.dtype)
        return piece

    def restore(self, slots: Array, piece: Mapping[str, Array]) -> None:
        """Fills `slots` from what `saved` returned."""
        self._first_rows[slots] = piece[_FIRST_ROWS]
        for name in self._tables:
            frames = as_signed(torch.tensor(piece[_PREFIX + name])).to(self.device)
            self._by_slot(name).index_copy_(0, self._indexes(slots), frames)

    def _by_slot(self, name: str) -> Tensor:
        frames = as_signed(self._tables[name])[:-1]
        return frames.view(self._slots, self._layout[name].shape[0], *frames.shape[1:])

    def _indexes(self, values: Array) -> Tensor:
        return on_device(values, self.device)
