"""Measures how an actor spends its time on each chunk, from which the learner paces the actors."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pronk.host.resources import seconds_waited_for_cpu, voluntary_switches
from pronk.v1.chunk_pb2 import Chunk

_IDLE_SECONDS = 0.002
"""Taking a grant that has already arrived takes less than this."""


class ChunkTimer:
    def __init__(self) -> None:
        self._cpu_seconds = 0.0
        self._began_at = time.perf_counter()
        self._switches = 0
        self._waited_for_cpu: float | None = None
        self._was_idle = True

    @contextmanager
    def waiting_for_grant(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._began_at = time.perf_counter()
        self._was_idle = self._began_at - start > _IDLE_SECONDS
        self._cpu_seconds = time.process_time()
        self._switches = voluntary_switches()
        self._waited_for_cpu = seconds_waited_for_cpu()

    def report(self, chunk: Chunk) -> None:
        """Writes the times since the latest grant into its chunk."""
        chunk.cpu_seconds = time.process_time() - self._cpu_seconds
        chunk.busy_seconds = time.perf_counter() - self._began_at
        chunk.was_idle = self._was_idle
        chunk.wait_seconds = max(0.0, self._seconds_asleep(chunk))

    def _seconds_asleep(self, chunk: Chunk) -> float:
        """A busy machine also makes steps slow, so the time spent waiting for a CPU is left out."""
        not_computing = chunk.busy_seconds - chunk.cpu_seconds
        waited_for_cpu = seconds_waited_for_cpu()
        if waited_for_cpu is not None and self._waited_for_cpu is not None:
            return not_computing - chunk.fetch_seconds - (waited_for_cpu - self._waited_for_cpu)
        sleeps_in_every_step = voluntary_switches() - self._switches >= 0.9 * chunk.valid.shape[0]
        return not_computing if sleeps_in_every_step else 0.0
