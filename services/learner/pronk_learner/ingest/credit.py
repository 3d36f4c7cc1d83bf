"""Flow control: which actor may collect a chunk, and which chunks make up the next batch.

Actors that ran freely would outpace the learner, and their data would grow ever more off-policy. So
an actor collects a chunk only when it has a grant, and each grant reserves room for that chunk in a
coming batch. That room is called credit, and a grant that has not been answered yet is a lease.
There is room for `max_lag + 1` batches, which bounds memory and the usual lag however many actors
there are.

The version of some weights is the number of batches that they have been trained on. A step that was
collected with version v and is trained on in batch b (counting from 0) has a lag of b - v. Sizes
are counted in unrolls. An unroll is one environment's steps in one chunk.

intake.py drives a pool through this cycle:

- `ask`: an actor starts waiting for a grant.
- `grants`: waiting actors get leases, as far as there is room.
- `deliver`: an actor's chunk arrives and is queued.
- `batches`: full batches leave the queue. Training on one yields a new version, and so more room.

The two pools differ in how they treat a slow actor. `StrictPool` waits for it, and is the default
for A3C, and for PPO without lag. `PacedPool` goes on without it and trains on its chunk when it
arrives.
"""

import bisect
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain, count
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple, Protocol

from pronk.config.run import Config

_FIRST_LEASE_SECONDS = 5.0
_MIN_LEASE_SECONDS = 2.0
_LEASE_IN_CHUNK_TIMES = 4.0
_JITTER_SECONDS = 0.002
_MIN_SLOWNESS_RATIO = 10.0
_SHARE_OF_TIME_FOR_SLOW_ACTORS = 0.05


@dataclass(eq=False)
class ActorCredit:
    """One actor as the pool sees it: its rank, its latest grant and how fast it collects."""

    rank: int = 0
    slot: int = 0
    granted_at: float = 0.0
    chunk_seconds: float = math.inf
    """The median recent time from a grant to its chunk. Infinite until the first chunk arrives."""
    _recent_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=3))

    @property
    def lease_seconds(self) -> float:
        """How long after its grant this actor's chunk counts as overdue."""
        if not self._recent_seconds:
            return _FIRST_LEASE_SECONDS
        return max(_MIN_LEASE_SECONDS, _LEASE_IN_CHUNK_TIMES * max(self._recent_seconds))

    def is_slower_than(self, seconds: float) -> bool:
        """Whether its chunks usually take longer than `seconds`.

        A single slow chunk doesn't count, since it may have included a start-up or a reset.
        """
        return len(self._recent_seconds) > 1 and self.chunk_seconds > seconds

    def record_chunk(self, now: float, filled: float) -> None:
        """Records a chunk's time. An actor may cut its first two short, so those are scaled up."""
        share = filled if filled and len(self._recent_seconds) < 2 else 1.0
        self._recent_seconds.append((now - self.granted_at) / share)
        self.chunk_seconds = median_low(self._recent_seconds)

    def seconds_to_chunk(self, now: float) -> float:
        """Estimates the time until its chunk arrives.

        A chunk that is already t seconds late is expected in another t seconds.
        """
        usual = self.chunk_seconds if self._recent_seconds else 0.0
        return abs(self.granted_at + usual - now)


class Unrolls(Protocol):
    """Some or all of one chunk's unrolls. Their tensors may be on another rank."""

    @property
    def envs(self) -> int: ...

    @property
    def steps(self) -> int: ...

    def split(self, envs: int) -> tuple["Unrolls", "Unrolls"]: ...


class ChunkSlice(NamedTuple):
    """Unrolls of one chunk, with the version that collected them and the rank that holds them."""

    version: int
    unrolls: Unrolls
    rank: int = 0


class ReadyBatch(NamedTuple):
    """A full batch that has left the queue. `number` is how many batches came before it."""

    number: int
    slices: list[ChunkSlice]


class Verdict(Enum):
    """What the pool did with a delivered chunk."""

    QUEUED = auto()
    STALE = auto()
    """The chunk's lag would be too large, so it is dropped."""
    NO_ROOM = auto()
    """The queue is full. The actor keeps the chunk, and sends it again with its next grant."""


class CreditPool:
    """Hands out grants, queues the chunks that come back, and cuts the queue into batches.

    A batch has `batch_envs` unrolls and a chunk has `chunk_envs`. Subclasses decide when there is
    room for a grant, what happens to a late chunk, and whether a batch must wait for one.
    """

    def __init__(self, batch_envs: int, chunk_envs: int, max_lag: int, next_batch: int) -> None:
        self.published: int | None = None
        """The newest version that actors can fetch. Grants name it."""
        self.max_lag = max_lag
        """pacing.py changes it as actors come and go, unless `algo.max_lag` is set."""
        self.expired_leases = 0
        self.queue: list[ChunkSlice] = []
        """The unrolls that have arrived and are in no batch yet, oldest version first."""
        self._batch_envs = batch_envs
        self._chunk_envs = chunk_envs
        self._next_batch = next_batch
        self._request_numbers = count()
        # Each rank's waiting actors, with the number of each one's request.
        self._waiting_by_rank: defaultdict[int, dict[ActorCredit, int]] = defaultdict(dict)
        self._leases: dict[ActorCredit, int] = {}  # The version that each lease was granted for.
        # Unrolls that are queued or leased, counted in two ways.
        self._reserved_by_version: Counter[int] = Counter()
        self._reserved_by_rank: Counter[int] = Counter()

    @property
    def waiting(self) -> int:
        """The number of actors that are waiting for a grant."""
        return sum(map(len, self._waiting_by_rank.values()))

    @property
    def unpublished_batches(self) -> int:
        """The number of batches that have left the queue since those of the published weights."""
        return self._next_batch - (self.published or 0)

    @property
    def queued_steps(self) -> int:
        return sum(part.unrolls.steps for part in self.queue)

    def ask(self, actor: ActorCredit) -> None:
        """Adds an actor to those waiting for a grant."""
        self._waiting_by_rank[actor.rank][actor] = next(self._request_numbers)

    def grants(self, now: float) -> Iterator[tuple[ActorCredit, int]]:
        """Grants leases while there is room, and yields each actor with the version to use.

        The rank with the fewest reserved unrolls goes first, then the actor that asked first.
        """
        while self.waiting and self.published is not None and self._has_room(self.published):
            if (actor := self._next_to_grant(now)) is None:
                return
            yield self._lease(actor, self.published, now)

    def deliver(
        self, actor: ActorCredit, part: ChunkSlice, now: float, filled: float = 1.0
    ) -> Verdict:
        """Ends the actor's lease, and queues its chunk unless it is stale or there is no room.

        `filled` is the fraction of the chunk's steps that are not dummy steps.
        """
        actor.record_chunk(now, filled)
        had_lease = actor in self._leases
        self.withdraw(actor)
        if (verdict := self._verdict_for(part.version, had_lease)) is Verdict.QUEUED:
            self._reserve(part.version, part.rank)
            bisect.insort(self.queue, part, key=attrgetter("version"))
        return verdict

    def withdraw(self, actor: ActorCredit) -> None:
        """Cancels an actor's lease, or its request for one."""
        if actor in self._leases:
            self._reserved_by_version -= Counter({self._leases.pop(actor): self._chunk_envs})
            self._reserved_by_rank -= Counter({actor.rank: self._chunk_envs})
        self._waiting_by_rank[actor.rank].pop(actor, None)

    def batches(self, *, allow_uneven: bool = False) -> Iterator[ReadyBatch]:
        """Removes the full batches from the queue and yields them, oldest steps first.

        With several ranks, an update takes as long as the largest shard does. So a batch waits
        until it can be split evenly, unless the learner is idle or `allow_uneven` is set.
        """
        while self.queue:
            even_shard = math.ceil(self._batch_envs / len(self._reserved_by_rank))
            slices = self._take_batch(even_shard)
            if (
                not slices
                and even_shard < self._batch_envs
                and (allow_uneven or self.published == self._next_batch)
            ):
                slices = self._take_batch(self._batch_envs)
            if not slices:
                return
            yield ReadyBatch(self._next_batch - 1, slices)

    def _next_to_grant(
        self, now: float, is_eligible: Callable[[ActorCredit], bool] = bool
    ) -> ActorCredit | None:
        """Picks the waiting actor that gets the next grant."""
        first_of_each_rank = [
            next(filter(is_eligible, actors), None) for actors in self._waiting_by_rank.values()
        ]
        return min(
            filter(None, first_of_each_rank),
            key=lambda actor: (
                self._reserved_by_rank[actor.rank],
                self._waiting_by_rank[actor.rank][actor],
            ),
            default=None,
        )

    def _has_room(self, version: int) -> bool:
        """Whether there is room for one more chunk collected with `version`."""
        raise NotImplementedError

    def _verdict_for(self, version: int, had_lease: bool) -> Verdict:
        """Decides what to do with a delivered chunk that was collected with `version`."""
        raise NotImplementedError

    def _may_release(self, remaining: Counter[int]) -> bool:
        """Whether the next batch may go, given the reserved unrolls that remain, by version."""
        raise NotImplementedError

    def _room_until(self, version: int, next_batch: int) -> int:
        """Counts the unrolls in the batches from `next_batch` to `version + max_lag`."""
        return (version + self.max_lag - next_batch + 1) * self._batch_envs

    def _lease(self, actor: ActorCredit, version: int, now: float) -> tuple[ActorCredit, int]:
        del self._waiting_by_rank[actor.rank][actor]
        self._reserve(version, actor.rank)
        actor.granted_at, self._leases[actor] = now, version
        return actor, version

    def _reserve(self, version: int, rank: int) -> None:
        self._reserved_by_version[version] += self._chunk_envs
        self._reserved_by_rank[rank] += self._chunk_envs

    def _take_batch(self, max_per_rank: int) -> list[ChunkSlice]:
        """Removes the next batch from the queue. Returns [] if it isn't full or must wait."""
        taken: list[ChunkSlice] = []
        remaining: list[ChunkSlice] = []
        taken_by_rank: Counter[int] = Counter()
        reserved = self._reserved_by_version.copy()
        for part in self.queue:
            version, unrolls, rank = part
            envs = min(
                unrolls.envs,
                max_per_rank - taken_by_rank[rank],
                self._batch_envs - taken_by_rank.total(),
            )
            if 0 < envs < unrolls.envs:
                head, tail = unrolls.split(envs)
                taken.append(ChunkSlice(version, head, rank))
                remaining.append(ChunkSlice(version, tail, rank))
            else:
                (taken if envs else remaining).append(part)
            taken_by_rank[rank] += envs
            reserved[version] -= envs
        if taken_by_rank.total() < self._batch_envs or not self._may_release(+reserved):
            return []
        self.queue = remaining
        self._reserved_by_version = +reserved  # Unary plus drops a Counter's zero counts.
        self._reserved_by_rank -= taken_by_rank
        self._next_batch += 1
        return taken


class StrictPool(CreditPool):
    """A pool that never lets the lag exceed `max_lag`, even if batches must wait for an actor.

    An actor keeps its lease for as long as its stream is open, so a connected actor's work is never
    dropped. gRPC's keep-alive closes the stream of an actor that is frozen or cut off.
    """

    _next_slow_grant_at = -math.inf

    def deliver(
        self, actor: ActorCredit, part: ChunkSlice, now: float, filled: float = 1.0
    ) -> Verdict:
        verdict = super().deliver(actor, part, now, filled)
        self._delay_slow_actors_after(actor)  # This chunk may be the one that shows it to be slow.
        return verdict

    def _next_to_grant(
        self, now: float, is_eligible: Callable[[ActorCredit], bool] = bool
    ) -> ActorCredit | None:
        """Picks the next actor, but gives slow actors at most 5% of the run's time.

        Batches wait for a slow actor, so its grants hold up everyone.
        """
        if now < self._next_slow_grant_at:
            slow_seconds = self._slow_seconds()
            return super()._next_to_grant(now, lambda actor: not actor.is_slower_than(slow_seconds))
        return super()._next_to_grant(now)

    def _lease(self, actor: ActorCredit, version: int, now: float) -> tuple[ActorCredit, int]:
        lease = super()._lease(actor, version, now)
        self._delay_slow_actors_after(actor)
        return lease

    def _delay_slow_actors_after(self, actor: ActorCredit) -> None:
        if actor.is_slower_than(self._slow_seconds()):
            until = actor.granted_at + actor.chunk_seconds / _SHARE_OF_TIME_FOR_SLOW_ACTORS
            self._next_slow_grant_at = max(self._next_slow_grant_at, until)

    def _slow_seconds(self) -> float:
        """The time for a chunk beyond which an actor is slow.

        It is twice what the fastest actor would need to fill the whole queue, and at least ten
        times one of the fastest actor's chunks.
        """
        waiting = (actor for actors in self._waiting_by_rank.values() for actor in actors)
        fastest = min((x.chunk_seconds for x in chain(waiting, self._leases)), default=math.inf)
        chunks = (self.max_lag + 1) * self._batch_envs / self._chunk_envs
        return max(_MIN_SLOWNESS_RATIO, 2 * chunks) * (fastest + _JITTER_SECONDS)

    def _has_room(self, version: int) -> bool:
        reserved = self._reserved_by_version + Counter({version: self._chunk_envs})
        return self._fits_max_lag(reserved, self._next_batch)

    def _verdict_for(self, version: int, had_lease: bool) -> Verdict:
        return Verdict.QUEUED if self._has_room(version) else Verdict.STALE

    def _may_release(self, remaining: Counter[int]) -> bool:
        return self._fits_max_lag(remaining, self._next_batch + 1)

    def _fits_max_lag(self, reserved: Counter[int], next_batch: int) -> bool:
        """Whether no lag would exceed `max_lag` if these unrolls were batched oldest first."""
        ahead = 0
        for version in sorted(reserved):
            ahead += reserved[version]
            if ahead > self._room_until(version, next_batch):
                return False
        return True


class PacedPool(CreditPool):
    """A pool that paces the grants by `max_lag`, but never makes a batch wait for a slow actor.

    A slow actor can lose its lease, but its chunk is still used unless its lag exceeds `drop_lag`.
    Late chunks get extra room for another `max_lag + 1` batches. When that is full too, their
    actors keep them and send them again later.
    """

    def __init__(
        self, batch_envs: int, chunk_envs: int, max_lag: int, next_batch: int, drop_lag: float
    ) -> None:
        super().__init__(batch_envs, chunk_envs, max_lag, next_batch)
        self._drop_lag = drop_lag

    def grants(self, now: float) -> Iterator[tuple[ActorCredit, int]]:
        """Grants as usual, then reassigns slow actors' leases while the learner is short of data.

        A lease is reassigned if it is overdue, or if a waiting actor would deliver much sooner.
        """
        yield from super().grants(now)
        while self.waiting and self._leases and self._is_short_of_data():
            slow = max(self._leases, key=lambda actor: actor.seconds_to_chunk(now))
            waiting = (actor for actors in self._waiting_by_rank.values() for actor in actors)
            fast = min(waiting, key=attrgetter("chunk_seconds"))
            is_overdue = now > slow.granted_at + slow.lease_seconds
            is_slower = slow.seconds_to_chunk(now) > 2 * fast.chunk_seconds + _JITTER_SECONDS
            if not (is_overdue or is_slower):
                return
            self.withdraw(slow)
            self.expired_leases += 1
            assert self.published is not None
            if is_overdue:
                yield from super().grants(now)
            elif self._has_room(self.published):
                yield self._lease(fast, self.published, now)

    def _is_short_of_data(self) -> bool:
        """Whether no batch is ready to follow the one that is being trained on."""
        return self.published is not None and self._next_batch <= self.published + 1

    def _has_room(self, version: int) -> bool:
        needed = self._reserved_by_version.total() + self._chunk_envs
        return needed <= self._room_until(version, self._next_batch)

    def _verdict_for(self, version: int, had_lease: bool) -> Verdict:
        if self._next_batch - version > self._drop_lag:
            return Verdict.STALE
        assert self.published is not None
        # A chunk that lost its lease may use the extra room of `max_lag + 1` batches.
        has_room = had_lease or self._has_room(self.published + self.max_lag + 1)
        return Verdict.QUEUED if has_room else Verdict.NO_ROOM

    def _may_release(self, remaining: Counter[int]) -> bool:
        return True


def make_pool(config: Config, next_batch: int) -> CreditPool:
    """Returns a `PacedPool` if the algorithm accepts lag beyond `max_lag`, else a `StrictPool`."""
    algo = config.algo
    sizes = algo.batch_envs, config.actors.envs_per_actor, config.lag_for(2), next_batch
    return StrictPool(*sizes) if algo.waits_for_slow_actors else PacedPool(*sizes, algo.lag_limit)
