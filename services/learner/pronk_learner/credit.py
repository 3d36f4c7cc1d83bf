"""Flow control: which actor may make a chunk, and which chunks make the next batch.

Batch number b is trained on weights that have seen b batches. A step made with version v must
therefore be in a batch numbered `v + max_lag` or less: that is its deadline. The pool grants
credit, admits a chunk or releases a batch only if every queued or promised step can still meet its
own. So lag and memory are bounded whatever the number of actors, and no leased work is dropped.
"""

import bisect
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pronk.chunk import Chunk

_FIRST_LEASE_SECONDS = 5.0
_SHORTEST_LEASE_SECONDS = 2.0
_LEASE_IN_PACES = 4.0


@dataclass(eq=False)
class Account:
    """One actor's standing with the pool."""

    pace: float | None = None
    """Seconds from a grant to its chunk: the slowest of late."""
    granted_at: float = 0.0

    @property
    def lease_seconds(self) -> float:
        if self.pace is None:
            return _FIRST_LEASE_SECONDS
        return max(_SHORTEST_LEASE_SECONDS, _LEASE_IN_PACES * self.pace)


class Part(NamedTuple):
    """All or some of the environments of a chunk, and the version that made it."""

    version: int
    chunk: Chunk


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
        self._waiting: deque[Account] = deque()
        self._leases: dict[Account, int] = {}
        self._queue: list[Part] = []
        self._owed: Counter[int] = Counter()  # Unrolls queued or leased, by version.

    @property
    def waiting(self) -> int:
        """Actors that have asked for credit and have none."""
        return len(self._waiting)

    def ask(self, account: Account) -> None:
        self._waiting.append(account)

    def grants(self, now: float) -> Iterator[tuple[Account, int]]:
        """Leases out what room there is, first come first served, with the version to use."""
        while self._waiting and self.published is not None and self._reserve(self.published):
            account = self._waiting.popleft()
            account.granted_at = now
            self._leases[account] = self.published
            yield account, self.published

    def deliver(self, account: Account, part: Part, now: float) -> bool:
        """Queues a chunk. False if it is too stale, as it can be only once its lease has gone."""
        account.pace = max(now - account.granted_at, 0.9 * (account.pace or 0.0))
        self.withdraw(account)
        if not self._reserve(part.version):
            return False
        bisect.insort(self._queue, part, key=lambda queued: queued.version)
        return True

    def withdraw(self, account: Account) -> None:
        """Takes back an actor's lease, or its place in the line."""
        if account in self._leases:
            self._owed -= Counter({self._leases.pop(account): self._chunk_envs})
        elif account in self._waiting:
            self._waiting.remove(account)

    def expire(self, now: float) -> int:
        """Takes back the leases that have run out, and returns how many."""
        expired = [a for a in self._leases if now > a.granted_at + a.lease_seconds]
        for account in expired:
            self.withdraw(account)
        return len(expired)

    def batches(self) -> Iterator[Released]:
        """Releases batches, oldest steps first, unless a leased chunk needs a place in one."""
        while (cut := self._cut_batch()) is not None:
            parts, rest = cut
            owed = self._owed.copy()
            for part in parts:
                owed[part.version] -= part.chunk.envs
            if not self._on_time(+owed, self._next_batch + 1):
                return
            self._queue, self._owed = rest, +owed
            self._next_batch += 1
            yield Released(self._next_batch - 1, parts)

    def _cut_batch(self) -> tuple[list[Part], list[Part]] | None:
        missing = self._batch_envs
        for i, (version, chunk) in enumerate(self._queue):
            if chunk.envs == missing:
                return self._queue[: i + 1], self._queue[i + 1 :]
            if chunk.envs > missing:
                head, tail = (Part(version, half) for half in chunk.split(missing))
                return [*self._queue[:i], head], [tail, *self._queue[i + 1 :]]
            missing -= chunk.envs
        return None

    def _reserve(self, version: int) -> bool:
        owed = self._owed + Counter({version: self._chunk_envs})
        if fits := self._on_time(owed, self._next_batch):
            self._owed = owed
        return fits

    def _on_time(self, owed: Counter[int], next_batch: int) -> bool:
        """Whether, taken oldest first from `next_batch` on, all would meet their deadlines."""
        ahead = 0
        for version in sorted(owed):
            ahead += owed[version]
            if ahead > (version + self._max_lag - next_batch + 1) * self._batch_envs:
                return False
        return True
