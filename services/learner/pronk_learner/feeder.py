"""Puts the next batch together, and on the device, while the one before is trained on."""

from collections import Counter
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from typing import NamedTuple

import torch

from pronk.batch import Batch
from pronk.chunk import Chunk
from pronk.service.metrics import timed
from pronk.spaces import Spaces
from pronk_learner import metrics
from pronk_learner.credit import Released
from pronk_learner.supervisor import Supervisor

_PATIENCE_SECONDS = 0.02


class Fed(NamedTuple):
    """A batch that is ready, and how many of its real steps are at each lag."""

    batch: Batch
    lags: Counter[int]


class Feeder:
    """Works on a thread of its own."""

    def __init__(
        self,
        released: SimpleQueue[Released | None],
        spaces: Spaces,
        device: torch.device,
        supervisor: Supervisor,
    ) -> None:
        self._released = released
        self._spaces = spaces
        self._device = device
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
        self._released.put(None)
        while self._thread.is_alive():
            self.next_batch()

    def _feed(self) -> None:
        for number, parts in iter(self._released.get, None):
            with timed(metrics.BATCHING):
                chunk = Chunk.joined([part.chunk for part in parts])
                batch = Batch.from_chunk(chunk, self._spaces, self._device)
                lags: Counter[int] = Counter()
                for part in parts:
                    lags[number - part.version] += part.chunk.steps
            self._ready.put(Fed(batch, lags))
        self._fed_all = True
