"""Assembles the next batch and copies it to the device while the current one is trained on."""

from collections import Counter
from contextlib import suppress
from queue import Empty, Queue
from typing import NamedTuple

import torch

from pronk.config.run import Config
from pronk.data.batch import Batch, Share
from pronk.data.chunk import Chunk, Shapes, blank_chunk
from pronk.service.metrics import timed
from pronk_learner.state import metrics
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.host_to_device import HostToDevice
from pronk_learner.training.policies import AnyTrainer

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
