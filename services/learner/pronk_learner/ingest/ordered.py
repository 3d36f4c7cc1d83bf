"""The intake of a reproducible run, in which nothing that is learned depends on timing.

The chunks are numbered, and the actors make them in turn. A chunk's number fixes both its batch and
its weights, which are a fixed number of batches old (Huang et al. 2024, "Cleanba"). Actors and
the learner still work at the same time. A chunk that comes early waits for those before it, and
only then counts. Grants carry the weights, since the weight store keeps only the newest.
"""

from collections.abc import Iterator

from pronk.config.run import Config
from pronk.errors import InputError
from pronk.v1.version_pb2 import Version
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.arrivals import Arrival
from pronk_learner.ingest.credit import ActorCredit, ChunkSlice, CreditPool
from pronk_learner.ingest.intake import Intake
from pronk_learner.ingest.streams import Stream
from pronk_learner.state import clock
from pronk_learner.state.shared import SharedState


class OrderedPool(CreditPool):
    """Grants each actor its next chunk as soon as that chunk's weights exist."""

    def __init__(self, config: Config, first_batch: int) -> None:
        if not config.actors.count:
            raise InputError("reproducible=true needs actors.count, the exact number of actors")
        lag = config.lag_for(config.actors.count)
        super().__init__(config.algo.batch_envs, config.actors.envs_per_actor, lag, first_batch)
        self._first_batch, self._first_slot = first_batch, config.first_actor_slot
        self._numbers = list(range(config.actors.count))  # Each turn's next chunk.

    @property
    def oldest_needed(self) -> int:
        """The oldest version of the weights with which a chunk is still to be made."""
        return self._version_of(min(self._numbers))

    def grants(self, now: float) -> Iterator[tuple[ActorCredit, int]]:
        for actor in [*self._waiting_by_rank[0]]:
            version = self._version_of(self._numbers[actor.slot - self._first_slot])
            if self.published is not None and version <= self.published:
                self.withdraw(actor)
                actor.granted_at = now
                yield actor, version

    def number(self, actor: ActorCredit, version: int) -> int:
        """Returns the number of the chunk that an actor has just sent."""
        number = self._numbers[turn := actor.slot - self._first_slot]
        if version != self._version_of(number):
            raise MalformedError("version: not the one that the grant named")
        self._numbers[turn] += len(self._numbers)
        return number

    def append(self, part: ChunkSlice) -> None:
        """Queues the next chunk in order."""
        self._reserve(part.version, part.rank)
        self.queue.append(part)

    def _version_of(self, number: int) -> int:
        last_batch = ((number + 1) * self._chunk_envs - 1) // self._batch_envs
        return self._first_batch + max(0, last_batch - self.max_lag)

    def _may_release(self, remaining: object) -> bool:
        return True


class OrderedIntake(Intake):
    _pool: OrderedPool

    def __init__(self, config: Config, start: Version, state: SharedState) -> None:
        super().__init__(config, start, state, OrderedPool(config, start.batches))
        self._weights: dict[int, bytes] = {}
        self._early: dict[int, tuple[int, Arrival]] = {}
        self._counted = 0
        self._weights_to_check: bytes | None = None

    def keep(self, batches: int, weights: bytes) -> None:
        """Takes the next version of the weights, and forgets those that no chunk needs."""
        oldest = self._pool.oldest_needed
        self._weights = {x: blob for x, blob in self._weights.items() if x >= oldest}
        self._weights[batches] = weights
        self.published(batches)

    def check_goal(self, weights: bytes) -> None:
        self._weights_to_check = weights
        self._dispatch()

    def _accept(self, stream: Stream, credit: ActorCredit, arrival: Arrival) -> bool:
        number = self._pool.number(credit, arrival.version.batches)
        credit.record_chunk(clock.now(), filled=1.0)
        self._early[number] = stream.actor.number, arrival
        return True

    def _dispatch(self) -> None:
        progress = self.run_progress
        # A check resets environments, so it first lets every chunk be made that can be.
        if self._weights_to_check and self._pool.oldest_needed > (self._pool.published or 0):
            self.goal_checks.begin(self._weights_to_check, self._streams)
            self._weights_to_check = None
        self.goal_checks.advance(self._streams)
        with progress.transaction:
            while self._counted in self._early and progress.is_open and not progress.is_checking:
                actor, arrival = self._early.pop(self._counted)
                self._counted += 1
                self._pool.append(ChunkSlice(arrival.version.batches, arrival.unrolls))
                self._count(actor, arrival)
            self._release_batches()
        if progress.is_open:
            self._send_grants()

    def _weights_for(self, stream: Stream, batches: int) -> bytes:
        return self._weights[batches]
