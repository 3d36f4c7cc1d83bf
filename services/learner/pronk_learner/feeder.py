"""Puts the next batch together, and on the device, while the one before is trained on."""

from collections import Counter
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from typing import NamedTuple

import torch

from pronk.batch import Batch, Share
from pronk.chunk import Chunk, blank_chunk
from pronk.config.run import Config
from pronk.service.metrics import timed
from pronk_learner import metrics
from pronk_learner.supervisor import Supervisor
from pronk_learner.trainer import Trainer

_PATIENCE_SECONDS = 0.02


class Assignment(NamedTuple):
    """One rank's part of a batch. The counts are of what comes before it."""

    batches: int
    trained_steps: int
    first: int
    """Environments of the batch that earlier ranks have."""
    chunks: list[Chunk]
    lags: Counter[int]
    """For the leader: how many of the whole batch's real steps are at each lag."""


class Fed(NamedTuple):
    batch: Batch
    assignment: Assignment


class Feeder:
    """Works on a thread of its own."""

    def __init__(
        self,
        assignments: SimpleQueue[Assignment | None],
        config: Config,
        trainer: Trainer,
        supervisor: Supervisor,
    ) -> None:
        self._assignments = assignments
        self._config = config
        self._spaces, self._device = trainer.spaces, trainer.device
        self._blank = blank_chunk(self._spaces, trainer.algorithm.network, config.algo.unroll_steps)
        self._ready: Queue[Fed] = Queue(maxsize=1)
        self._fed_all = False
        self._thread = supervisor.start("feeder", self._feed)

    @property
    def has_more(self) -> bool:
        return not (self._fed_all and self._ready.empty())

    def next_batch(self) -> Fed | None:
        """None after a short wait, so that the caller can see to other things."""
        with suppress(Empty):
            return self._ready.get(timeout=_PATIENCE_SECONDS)
        return None

    def close(self) -> None:
        """A thread that is inside torch when Python exits would abort the process."""
        self._assignments.put(None)
        while self._thread.is_alive():
            self.next_batch()

    def _feed(self) -> None:
        for assignment in iter(self._assignments.get, None):
            with timed(metrics.BATCHING):
                chunk = Chunk.joined(assignment.chunks or [self._blank])
                batch = Batch.from_chunk(chunk, self._spaces, self._device)
                if self._config.learner.ranks > 1:
                    places = assignment.first + torch.arange(chunk.envs if assignment.chunks else 0)
                    batch = batch._replace(share=Share(places, self._config.algo.batch_envs))
            self._ready.put(Fed(batch, assignment._replace(chunks=[])))
        self._fed_all = True
