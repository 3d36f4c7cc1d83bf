"""Flow control: which actor may make a chunk, and which chunks make the next batch.

Batch number b is trained on weights that have seen b batches. A step made with version v must
therefore be in a batch numbered `v + max_lag` or less: that is its deadline. The pool grants
credit, admits a chunk or releases a batch only if every queued or promised step can still meet its
own. So lag and memory are bounded whatever the number of actors, and no leased work is dropped.
"""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Protocol

_FIRST_LEASE_SECONDS = 5.0
_SHORTEST_LEASE_SECONDS = 2.0
_LEASE_IN_PACES = 4.0


@dataclass(eq=False)
class Account:
    """One actor's standing with the pool."""

    rank: int = 0
    pace: float | None = None
    """Seconds from a grant to its chunk: the slowest of late."""
    granted_at: float = 0.0

    @property
    def lease_seconds(self) -> float:
        if self.pace is None:
            return _FIRST_LEASE_SECONDS
        return max(_SHORTEST_LEASE_SECONDS, _LEASE_IN_PACES * self.pace)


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


class Released(NamedTuple):
    """The parts of a batch, and its number."""

    number: int
    parts: list[Part]


class CreditPool:
    """Sizes are in unrolls: one environment's steps of one chunk. The caller keeps the time."""

    def __init__(self, batch_envs: int, chunk_envs: int, max_lag: int, next_batch: int) -> None:
        self.published: int | None = None
        """The newest version that actors can fetch. Grants name it."""
        self._batch_envs = batch_envs
        self._chunk_envs = chunk_envs
        self._max_lag = max_lag
        self._next_batch = next_batch
        self._turns = count()
        self._lines: defaultdict[int, dict[Account, int]] = defaultdict(dict)  # By rank.
        self._leases: dict[Account, int] = {}
        self._queue: list[Part] = []
        self._owed: Counter[int] = Counter()  # Unrolls queued or leased, by version.
        self._loads: Counter[int] = Counter()  # The same, by rank.

    @property
    def waiting(self) -> int:
        """Actors that have asked for credit and have none."""
        return sum(map(len, self._lines.values()))

    @property
    def queued_steps(self) -> int:
        return sum(part.unrolls.steps for part in self._queue)

    def ask(self, account: Account) -> None:
        self._lines[account.rank][account] = next(self._turns)

    def grants(self, now: float) -> Iterator[tuple[Account, int]]:
        """Leases out what room there is, with the version to use.

        The rank that has least coming goes first, and otherwise the actor that asked first.
        """
        while self.waiting and self.published is not None:
            heads = (next(iter(line.items())) for line in self._lines.values() if line)
            account, _ = min(heads, key=lambda head: (self._loads[head[0].rank], head[1]))
            if not self._reserve(self.published, account.rank):
                return
            del self._lines[account.rank][account]
            account.granted_at = now
            self._leases[account] = self.published
            yield account, self.published

    def deliver(self, account: Account, part: Part, now: float) -> bool:
        """Queues a chunk. False if it is too stale, as it can be only once its lease has gone."""
        account.pace = max(now - account.granted_at, 0.9 * (account.pace or 0.0))
        self.withdraw(account)
        if not self._reserve(part.version, part.rank):
            return False
        bisect.insort(self._queue, part, key=lambda queued: queued.version)
        return True

    def withdraw(self, account: Account) -> None:
        """Takes back an actor's lease, or its place in the line."""
        if account in self._leases:
            self._owed -= Counter({self._leases.pop(account): self._chunk_envs})
            self._loads -= Counter({account.rank: self._chunk_envs})
        self._lines[account.rank].pop(account, None)

    def expire(self, now: float) -> int:
        """Takes back the leases that have run out, and returns how many."""
        expired = [a for a in self._leases if now > a.granted_at + a.lease_seconds]
        for account in expired:
            self.withdraw(account)
        return len(expired)

    def batches(self, *, hasty: bool = False) -> Iterator[Released]:
        """Releases batches, oldest steps first, unless a leased chunk needs a place in one.

        An update takes as long as its largest share does. So a batch waits until the ranks' shares
        can be even, unless the learner has nothing else to do or the caller is `hasty`.
        """
        while self._queue:
            even = math.ceil(self._batch_envs / len(self._loads))
            parts = self._take(even)
            if (
                not parts
                and even < self._batch_envs
                and (hasty or self.published == self._next_batch)
            ):
                parts = self._take(self._batch_envs)
            if not parts:
                return
            yield Released(self._next_batch - 1, parts)

    def _take(self, most_of_a_rank: int) -> list[Part]:
        """The next batch, or nothing if it can't be filled or would make other steps late."""
        taken: list[Part] = []
        left: list[Part] = []
        shares: Counter[int] = Counter()
        owed = self._owed.copy()
        for part in self._queue:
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
        if shares.total() < self._batch_envs or not self._on_time(+owed, self._next_batch + 1):
            return []
        self._queue, self._owed, self._loads = left, +owed, self._loads - shares
        self._next_batch += 1
        return taken

    def _reserve(self, version: int, rank: int) -> bool:
        owed = self._owed + Counter({version: self._chunk_envs})
        if fits := self._on_time(owed, self._next_batch):
            self._owed = owed
            self._loads[rank] += self._chunk_envs
        return fits

    def _on_time(self, owed: Counter[int], next_batch: int) -> bool:
        """Whether, taken oldest first from `next_batch` on, all would meet their deadlines."""
        ahead = 0
        for version in sorted(owed):
            ahead += owed[version]
            if ahead > (version + self._max_lag - next_batch + 1) * self._batch_envs:
                return False
        return True
