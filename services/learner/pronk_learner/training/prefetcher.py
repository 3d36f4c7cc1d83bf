"""Assembles the next batch and copies it to the device while the current one is trained on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from queue import Empty, Queue
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.config.run import Config
from pronk.data.batch import Batch, Share
from pronk.data.chunk import Chunk, Shapes, blank_chunk
from pronk.data.spaces import Array, Spaces
from pronk.data.trees import map_columns
from pronk.runtime.metrics import timed
from pronk_learner.state import metrics
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.policies import AnyTrainer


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
        size = sum(column.nbytes for column in columns)
        first = columns[0]
        if len(self._buffers[index]) < size:
            buffer = torch.empty(size, dtype=torch.uint8, pin_memory=self._pinned)
            self._buffers[index] = buffer.numpy()
        out = self._buffers[index][:size].view(first.dtype)
        return np.concatenate(columns, axis=1, out=out.reshape(len(first), -1, *first.shape[2:]))


_POLL_SECONDS = 0.02
_SMALL_BYTES = 2**18


class Shard(NamedTuple):
    """One rank's part of a batch. `batches` and `trained_steps` are the totals before it."""

    batches: int
    trained_steps: int
    first: int
    """The index of this shard's first unroll in the whole batch."""
    chunks: list[Chunk]
    lags: Counter[int]
    """The number of the whole batch's valid steps at each lag. Only the leader has this."""
    schedules_json: str = ""
    """The algorithm's schedules, if they have been changed during the run."""
    versions: Sequence[int] = ()
    """The version of the weights that played each of its unrolls. Only the leader has this."""


class DeviceBatch(NamedTuple):
    """A batch that is ready to train on, and the shard that it was built from."""

    batch: Batch
    shard: Shard


class BatchPrefetcher:
    """Prepares batches on a thread, unless they are so small that doing it inline is faster."""

    def __init__(
        self,
        shards: Queue[Shard | None],
        config: Config,
        trainer: AnyTrainer,
        supervisor: Supervisor,
    ) -> None:
        self._shards = shards
        self._config, self._device = config, trainer.device
        self._to_device = HostToDevice(trainer.spaces, trainer.device)
        self._blank = blank_chunk(
            trainer.spaces, Shapes.of_all(trainer.networks), config.algo.unroll_steps
        )
        self._ready: Queue[DeviceBatch] = Queue(maxsize=1)
        self._is_finished = False
        size = config.algo.batch_envs * sum(x.nbytes for x in self._blank.observations.values())
        is_small = trainer.device.type == "cpu" and size < _SMALL_BYTES
        self._thread = None if is_small else supervisor.start("prefetcher", self._prefetch)

    @property
    def has_more(self) -> bool:
        return not (self._is_finished and self._ready.empty())

    def next_batch(self) -> DeviceBatch | None:
        """Returns the next batch, or None after a short wait so the caller can do other work."""
        with suppress(Empty):
            if self._thread:
                return self._ready.get(timeout=_POLL_SECONDS)
            if shard := self._shards.get(timeout=_POLL_SECONDS):
                return self._assemble(shard)
            self._is_finished = True
        return None

    def close(self) -> None:
        """Waits for the thread to end. If it were inside torch at exit, the process would abort."""
        self._shards.put(None)
        while self._thread and self._thread.is_alive():
            self.next_batch()

    def _prefetch(self) -> None:
        if self._device.type == "cuda":  # Each thread has a current device of its own.
            torch.cuda.set_device(self._device)
        for shard in iter(self._shards.get, None):
            self._ready.put(self._assemble(shard))
        self._is_finished = True

    def _assemble(self, shard: Shard) -> DeviceBatch:
        with timed(metrics.BATCHING):
            batch = self._to_device.batch_of(shard.chunks or [self._blank])
            if self._config.learner.ranks > 1:
                places = shard.first + torch.arange(batch.envs if shard.chunks else 0)
                batch = batch._replace(share=Share(places, self._config.algo.batch_envs))
        return DeviceBatch(batch, shard._replace(chunks=[]))
