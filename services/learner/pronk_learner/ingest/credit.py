"""Flow control: which actor may make a chunk, and which chunks make the next batch.

Batch number b is trained on weights that have seen b batches. A step that was made with version v
and is trained on in batch b has a lag of b - v. An actor makes a chunk only when it has a grant,
and each grant reserves room for its chunk. There is room for `max_lag + 1` batches, so memory and
the usual lag are bounded however many actors there are.

The two pools differ in what they do about a slow actor: `StrictPool` waits for it, and `PacedPool`
goes on without it and trains on its chunk when it comes.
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
_SHORTEST_LEASE_SECONDS = 2.0
_LEASE_IN_CHUNK_TIMES = 4.0
_JITTER_SECONDS = 0.002
_LEAST_SLOWNESS = 10.0
_SHARE_OF_TIME_FOR_SLOW_ACTORS = 0.05


@dataclass(eq=False)
class ActorCredit:
    """What the pool knows about one actor."""

    rank: int = 0
    granted_at: float = 0.0
    chunk_seconds: float = math.inf
    """The usual time from a grant to its chunk. It is infinite until the first chunk has come."""
    _recent: deque[float] = field(default_factory=lambda: deque(maxlen=3))

    @property
    def lease_seconds(self) -> float:
        """A chunk that takes longer than this is far later than usual."""
        if not self._recent:
            return _FIRST_LEASE_SECONDS
        return max(_SHORTEST_LEASE_SECONDS, _LEASE_IN_CHUNK_TIMES * max(self._recent))

    def is_slower_than(self, seconds: float) -> bool:
        """One slow chunk doesn't count, since it may have been a start-up or a reset."""
        return len(self._recent) > 1 and self.chunk_seconds > seconds

    def record_chunk(self, now: float) -> None:
        self._recent.append(now - self.granted_at)
        self.chunk_seconds = median_low(self._recent)

    def seconds_to_chunk(self, now: float) -> float:
        """An estimate. An overdue chunk is expected to take as long again as it is overdue."""
        usual = self.chunk_seconds if self._recent else 0.0
        return abs(self.granted_at + usual - now)


class Unrolls(Protocol):
    """Environments of one chunk, wherever their tensors are."""

    @property
    def envs(self) -> int: ...

    @property
    def steps(self) -> int: ...

    def split(self, envs: int) -> tuple["Unrolls", "Unrolls"]: ...


class Part(NamedTuple):
    """All or some of the environments of a chunk, the version that made it, and who has it."""

    version: int
    unrolls: Unrolls
    rank: int = 0


class ReadyBatch(NamedTuple):
    """The parts of a batch, and its number."""

    number: int
    parts: list[Part]


class Verdict(Enum):
    """What became of a chunk that was delivered."""

    QUEUED = auto()
    STALE = auto()
    """It is dropped."""
    NO_ROOM = auto()
    """Its actor keeps it, and sends it again with its next grant."""


class CreditPool:
    """What both pools share. Sizes are in unrolls: one environment's steps of one chunk."""

    def __init__(self, batch_envs: int, chunk_envs: int, max_lag: int, next_batch: int) -> None:
        self.published: int | None = None
        """The newest version that actors can fetch. Grants name it."""
        self.expired_leases = 0
        self.queue: list[Part] = []
        """Sorted by version."""
        self._batch_envs = batch_envs
        self._chunk_envs = chunk_envs
        self._max_lag = max_lag
        self._next_batch = next_batch
        self._turns = count()
        self._lines: defaultdict[int, dict[ActorCredit, int]] = defaultdict(dict)  # By rank.
        self._leases: dict[ActorCredit, int] = {}
        self._owed: Counter[int] = Counter()  # Unrolls queued or leased, by version.
        self._loads: Counter[int] = Counter()  # The same, by rank.

    @property
    def waiting(self) -> int:
        """Actors that have asked for credit and have none."""
        return sum(map(len, self._lines.values()))

    @property
    def queued_steps(self) -> int:
        return sum(part.unrolls.steps for part in self.queue)

    def ask(self, credit: ActorCredit) -> None:
        self._lines[credit.rank][credit] = next(self._turns)

    def grants(self, now: float) -> Iterator[tuple[ActorCredit, int]]:
        """Leases out what room there is, with the version to use.

        The rank that has least coming goes first, and otherwise the actor that asked first.
        """
        while self.waiting and self.published is not None and self._has_room(self.published):
            if (credit := self._next_in_line(now)) is None:
                return
            yield self._lease(credit, self.published, now)

    def deliver(self, credit: ActorCredit, part: Part, now: float) -> Verdict:
        """Ends the actor's lease, and queues its chunk if it can."""
        credit.record_chunk(now)
        had_lease = credit in self._leases
        self.withdraw(credit)
        if (verdict := self._judge(part.version, had_lease)) is Verdict.QUEUED:
            self._reserve(part.version, part.rank)
            bisect.insort(self.queue, part, key=attrgetter("version"))
        return verdict

    def withdraw(self, credit: ActorCredit) -> None:
        """Takes back an actor's lease, or its place in the line."""
        if credit in self._leases:
            self._owed -= Counter({self._leases.pop(credit): self._chunk_envs})
            self._loads -= Counter({credit.rank: self._chunk_envs})
        self._lines[credit.rank].pop(credit, None)

    def batches(self, *, allow_uneven: bool = False) -> Iterator[ReadyBatch]:
        """Releases the batches that are full, oldest steps first.

        An update takes as long as its largest share does. So a batch waits until the ranks' shares
        can be even, unless the learner has nothing else to do or the caller is `hasty`.
        """
        while self.queue:
            even = math.ceil(self._batch_envs / len(self._loads))
            parts = self._take(even)
            if (
                not parts
                and even < self._batch_envs
                and (allow_uneven or self.published == self._next_batch)
            ):
                parts = self._take(self._batch_envs)
            if not parts:
                return
            yield ReadyBatch(self._next_batch - 1, parts)

    def _next_in_line(
        self, now: float, is_eligible: Callable[[ActorCredit], bool] = bool
    ) -> ActorCredit | None:
        heads = [next(filter(is_eligible, line), None) for line in self._lines.values()]
        return min(
            filter(None, heads),
            key=lambda credit: (self._loads[credit.rank], self._lines[credit.rank][credit]),
            default=None,
        )

    def _has_room(self, version: int) -> bool:
        """Whether one more chunk can be made with `version`."""
        raise NotImplementedError

    def _judge(self, version: int, had_lease: bool) -> Verdict:
        raise NotImplementedError

    def _may_release(self, left: Counter[int]) -> bool:
        """Whether the next batch can go without the unrolls that it would leave, by version."""
        raise NotImplementedError

    def _room_until(self, version: int, next_batch: int) -> int:
        """The unrolls in the batches from `next_batch` on in which `version` is within the lag."""
        return (version + self._max_lag - next_batch + 1) * self._batch_envs

    def _lease(self, credit: ActorCredit, version: int, now: float) -> tuple[ActorCredit, int]:
        del self._lines[credit.rank][credit]
        self._reserve(version, credit.rank)
        credit.granted_at, self._leases[credit] = now, version
        return credit, version

    def _reserve(self, version: int, rank: int) -> None:
        self._owed[version] += self._chunk_envs
        self._loads[rank] += self._chunk_envs

    def _take(self, most_of_a_rank: int) -> list[Part]:
        """The next batch, or nothing if it can't be filled or must wait."""
        taken: list[Part] = []
        left: list[Part] = []
        shares: Counter[int] = Counter()
        owed = self._owed.copy()
        for part in self.queue:
            version, unrolls, rank = part
            envs = min(
                unrolls.envs, most_of_a_rank - shares[rank], self._batch_envs - shares.total()
            )
            if 0 < envs < unrolls.envs:
                head, tail = unrolls.split(envs)
                taken.append(Part(version, head, rank))
                left.append(Part(version, tail, rank))
            else:
                (taken if envs else left).append(part)
            shares[rank] += envs
            owed[version] -= envs
        if shares.total() < self._batch_envs or not self._may_release(+owed):
            return []
        self.queue, self._owed, self._loads = left, +owed, self._loads - shares
        self._next_batch += 1
        return taken


class StrictPool(CreditPool):
    """No step is trained on with more than `max_lag`, and batches wait to keep it so.

    An actor keeps its lease for as long as its stream is open, so no work of a live actor is
    dropped. gRPC's keep-alive closes the stream of one that is frozen or cut off.
    """

    _slow_turn_at = -math.inf

    def _next_in_line(
        self, now: float, is_eligible: Callable[[ActorCredit], bool] = bool
    ) -> ActorCredit | None:
        """Batches wait for a slow actor, so it gets only a twentieth of the run's time.

        An actor is slow if the fastest could make all the chunks of the queue in less than half the
        time that it takes for one.
        """
        waiting = (credit for line in self._lines.values() for credit in line)
        fastest = min(credit.chunk_seconds for credit in chain(waiting, self._leases))
        chunks = (self._max_lag + 1) * self._batch_envs / self._chunk_envs
        slow = max(_LEAST_SLOWNESS, 2 * chunks) * (fastest + _JITTER_SECONDS)
        if now < self._slow_turn_at:
            return super()._next_in_line(now, lambda credit: not credit.is_slower_than(slow))
        credit = super()._next_in_line(now)
        if credit and credit.is_slower_than(slow):
            self._slow_turn_at = now + credit.chunk_seconds / _SHARE_OF_TIME_FOR_SLOW_ACTORS
        return credit

    def _has_room(self, version: int) -> bool:
        return self._is_on_time(self._owed + Counter({version: self._chunk_envs}), self._next_batch)

    def _judge(self, version: int, had_lease: bool) -> Verdict:
        return Verdict.QUEUED if self._has_room(version) else Verdict.STALE

    def _may_release(self, left: Counter[int]) -> bool:
        return self._is_on_time(left, self._next_batch + 1)

    def _is_on_time(self, owed: Counter[int], next_batch: int) -> bool:
        """Whether, taken oldest first from `next_batch` on, all would be within the lag."""
        ahead = 0
        for version in sorted(owed):
            ahead += owed[version]
            if ahead > self._room_until(version, next_batch):
                return False
        return True


class PacedPool(CreditPool):
    """`max_lag` paces the grants, and no batch waits for a slow actor.

    A slow actor loses its lease but not its chunk. Late chunks have as much room again as the
    leases have, and beyond that they wait with their actors.
    """

    def __init__(
        self, batch_envs: int, chunk_envs: int, max_lag: int, next_batch: int, drop_lag: float
    ) -> None:
        super().__init__(batch_envs, chunk_envs, max_lag, next_batch)
        self._drop_lag = drop_lag

    def grants(self, now: float) -> Iterator[tuple[ActorCredit, int]]:
        """While the learner is short of data, a much faster actor also takes a slow one's room."""
        yield from super().grants(now)
        while self.waiting and self._leases and self._is_short_of_data():
            slow = max(self._leases, key=lambda credit: credit.seconds_to_chunk(now))
            waiting = (credit for line in self._lines.values() for credit in line)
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
        return self._owed.total() + self._chunk_envs <= self._room_until(version, self._next_batch)

    def _judge(self, version: int, had_lease: bool) -> Verdict:
        if self._next_batch - version > self._drop_lag:
            return Verdict.STALE
        assert self.published is not None
        has_room = had_lease or self._has_room(self.published + self._max_lag + 1)
        return Verdict.QUEUED if has_room else Verdict.NO_ROOM

    def _may_release(self, left: Counter[int]) -> bool:
        return True


def make_pool(config: Config, next_batch: int) -> CreditPool:
    algo = config.algo
    sizes = algo.batch_envs, config.actors.envs_per_actor, algo.max_lag, next_batch
    if algo.lag_limit > algo.max_lag:
        return PacedPool(*sizes, algo.lag_limit)
    return StrictPool(*sizes)
