"""The leader's record of the other ranks, and their shares of a batch. Runs on the event loop."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from queue import Queue
from typing import NamedTuple

from pronk.data.chunk import Chunk
from pronk.errors import InputError, LostRankError, RunError
from pronk.v1 import ranks_pb2 as pb
from pronk.v1.learner_service_pb2 import Finish, FollowResponse
from pronk.v1.ranks_pb2 import Share
from pronk_learner.ingest.credit import ChunkSlice, ReadyBatch
from pronk_learner.state import metrics
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.prefetcher import Shard

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_MOVES = 0.1  # Long enough for the last actor that was moved to reconnect.


class RemoteUnrolls(NamedTuple):
    """A placeholder in the credit pool for unrolls whose tensors a follower holds.

    `ticket` is the follower's number for the chunk, and `first` is the first environment's index.
    """

    ticket: int
    first: int
    steps_by_env: Sequence[int]

    @property
    def envs(self) -> int:
        return len(self.steps_by_env)

    @property
    def steps(self) -> int:
        return sum(self.steps_by_env)

    def split(self, envs: int) -> tuple["RemoteUnrolls", "RemoteUnrolls"]:
        head, tail = self.steps_by_env[:envs], self.steps_by_env[envs:]
        return RemoteUnrolls(self.ticket, self.first, head), RemoteUnrolls(
            self.ticket, self.first + envs, tail
        )


@dataclass(eq=False)
class Follower:
    """A connected follower."""

    rank: int
    address: str
    outbox: asyncio.Queue[FollowResponse | None] = field(default_factory=asyncio.Queue)
    """Messages to send to the follower. None ends the call."""


class RankGroup:
    """The learner's ranks, and how many actors stream to each.

    Followers may come and go until training begins. After that, losing one ends this incarnation.
    """

    def __init__(self, size: int, supervisor: Supervisor) -> None:
        self.size = size
        self._supervisor = supervisor
        self._followers: dict[int, Follower] = {}
        self._actors = [0] * size
        self._is_training = False
        self._moved_at = 0.0
        for rank in range(size):
            self.count_actors(rank, 0)
            metrics.RANK_STEPS.labels(rank)

    def __len__(self) -> int:
        """The number of connected ranks, including the leader."""
        return 1 + len(self._followers)

    def admit(self, address: str) -> Follower | None:
        """Gives a new follower the lowest free rank. Returns None if no more are needed."""
        if self._is_training or len(self) == self.size:
            return None
        rank = min(set(range(1, self.size)) - self._followers.keys())
        self._followers[rank] = Follower(rank, address)
        log.info("rank %d is at %s; %d of %d are here", rank, address, len(self), self.size)
        return self._followers[rank]

    def note_leaving(self, follower: Follower, notice: pb.Leaving) -> None:
        """Stops training, because a follower says that it has failed or was told to stop."""
        who = f"rank {follower.rank}, at {follower.address},"
        if not self._is_training:
            return
        if notice.cause:
            kind = InputError if notice.is_bad_input else RunError
            self._supervisor.wind_down(kind(f"{who} failed: {notice.cause[:2000]}"))
        else:
            self._supervisor.wind_down(LostRankError(f"{who} was told to stop"))

    def leave(self, follower: Follower) -> None:
        del self._followers[follower.rank]
        if self._is_training:
            self._supervisor.abandon(
                LostRankError(f"rank {follower.rank}, at {follower.address}, has gone")
            )

    def begin(self, begin: pb.Begin) -> None:
        """Tells every follower to start training."""
        self._is_training = True
        if len(self) < self.size:
            self._supervisor.abandon(LostRankError("a rank left just as training began"))
        for rank, follower in self._followers.items():
            begin.rank = rank
            follower.outbox.put_nowait(FollowResponse(begin=begin))

    def send_share(self, rank: int, share: pb.Share, parts: Sequence[RemoteUnrolls]) -> None:
        """Tells a follower which of its unrolls are in the next batch."""
        share.spans.extend(pb.Span(ticket=x.ticket, first=x.first, envs=x.envs) for x in parts)
        if follower := self._followers.get(rank):
            follower.outbox.put_nowait(FollowResponse(share=share))

    def dismiss(self, stopped_by: str | None) -> None:
        """Ends the followers' calls. Without `stopped_by`, they wait for the next incarnation."""
        self._is_training = False
        last = FollowResponse(finish=Finish(stopped_by=stopped_by)) if stopped_by else None
        for follower in self._followers.values():
            follower.outbox.put_nowait(last)

    def address_of(self, rank: int) -> str:
        """Returns a follower's address, or "" for the leader or a rank that isn't connected."""
        return self._followers[rank].address if rank in self._followers else ""

    def rank_at(self, address: str) -> int | None:
        ranks = {"": 0} | {follower.address: rank for rank, follower in self._followers.items()}
        return ranks.get(address)

    def count_actors(self, rank: int, change: int) -> None:
        self._actors[rank] += change
        metrics.RANK_ACTORS.labels(rank).set(self._actors[rank])

    def better_rank(self, rank: int) -> int | None:
        """Returns a rank that has at least two fewer actors than `rank`, to move an actor to."""
        emptiest, now = self._actors.index(min(self._actors)), time.monotonic()
        is_uneven = self._actors[rank] >= self._actors[emptiest] + 2
        if not is_uneven or now < self._moved_at + _SECONDS_BETWEEN_MOVES:
            return None
        self._moved_at = now
        return emptiest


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
        own = [(x.version, x.unrolls) for x in batch.slices if isinstance(x.unrolls, Chunk)]
        chunks = [chunk for _, chunk in own]
        versions = [version for version, chunk in own for _ in range(chunk.envs)]
        self.leader_shards.put(
            Shard(batch.number, self._trained_steps, 0, chunks, lags, schedules_json, versions)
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
