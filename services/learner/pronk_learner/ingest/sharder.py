"""Splits each batch that the credit pool releases into one shard for each rank."""

from collections import Counter
from collections.abc import Sequence
from queue import Queue

from pronk.data.chunk import Chunk
from pronk.v1.ranks_pb2 import Share
from pronk_learner.ingest.credit import ChunkSlice, ReadyBatch
from pronk_learner.ingest.followers import RankGroup, RemoteUnrolls
from pronk_learner.state import metrics
from pronk_learner.training.prefetcher import Shard


class BatchSharder:
    """Sends each rank its shard. In the whole batch, the shards are in order of rank."""

    def __init__(self, rank_group: RankGroup, trained_steps: int) -> None:
        # Not a SimpleQueue, whose timed `get` can block for good if a signal interrupts it.
        self.leader_shards: Queue[Shard | None] = Queue()
        """The leader's shards, in order. None marks the end."""
        self._rank_group = rank_group
        self._trained_steps = trained_steps

    def distribute(
        self, batch: ReadyBatch, queue: Sequence[ChunkSlice], schedules_json: str
    ) -> int:
        """Sends out a batch's shards, and returns its number of valid steps.

        `queue` is what remains for later batches, which the followers must keep. New schedules
        go with the shards, so that all ranks begin to follow them at the same batch.
        """
        lags: Counter[int] = Counter()
        for version, unrolls, rank in batch.slices:
            lags[batch.number - version] += (steps := unrolls.steps)
            metrics.RANK_STEPS.labels(rank).inc(steps)
        chunks = [part.unrolls for part in batch.slices if isinstance(part.unrolls, Chunk)]
        self.leader_shards.put(
            Shard(batch.number, self._trained_steps, 0, chunks, lags, schedules_json)
        )
        first = sum(chunk.envs for chunk in chunks)
        for rank in range(1, self._rank_group.size):
            held = _held_by(rank, batch.slices)
            share = Share(batches=batch.number, trained_steps=self._trained_steps, first=first)
            share.schedules_json = schedules_json
            share.queued_tickets.extend(remote.ticket for remote in _held_by(rank, queue))
            self._rank_group.send_share(rank, share, held)
            first += sum(remote.envs for remote in held)
        self._trained_steps += lags.total()
        return lags.total()


def _held_by(rank: int, slices: Sequence[ChunkSlice]) -> list[RemoteUnrolls]:
    return [
        part.unrolls
        for part in slices
        if part.rank == rank and isinstance(part.unrolls, RemoteUnrolls)
    ]
