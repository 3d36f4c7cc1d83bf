"""Passes actors' chunks to the credit pool, and sends out the batches and grants that result.

Everything here runs on the event loop.
"""

import asyncio
import logging
import math
from dataclasses import dataclass, field

from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.chunk_pb2 import Chunk
from pronk.v1.ranks_pb2 import Held
from pronk.v1.version_pb2 import Version
from pronk.wire.chunks import ChunkDecoder
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.arrivals import Arrival
from pronk_learner.ingest.credit import ActorCredit, ChunkSlice, CreditPool, Verdict
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.ingest.followers import BatchSharder, RankGroup
from pronk_learner.ingest.goal_checks import GoalChecks
from pronk_learner.ingest.registry import RegisteredActor, Replica, Replicas
from pronk_learner.state import clock, metrics
from pronk_learner.state.shared import SharedState

log = logging.getLogger(__name__)

_LEASE_CHECK_SECONDS = 0.05


@dataclass(eq=False)
class Stream:
    """One actor's open stream."""

    actor: RegisteredActor
    actor_credit: ActorCredit
    unanswered_grants: int = 0
    """An actor has at most one grant at a time, so this is 0 or 1."""
    replica: Replica | None = None
    held_batches: int | None = None
    """The version of the weights that the actor has, where grants carry them."""
    outbox: asyncio.Queue[pb.StreamChunksResponse | None] = field(default_factory=asyncio.Queue)
    """Messages to send to the actor. None ends the stream."""


class Intake:
    """Connects the actors' streams to the credit pool."""

    def __init__(
        self, config: Config, start: Version, state: SharedState, pool: CreditPool
    ) -> None:
        self.run_progress = state.progress
        self.rank_group = RankGroup(config.learner.ranks, state.supervisor)
        rounded = {"episodes": config.env.whole_rounds(config.evaluation.episodes)}
        rules = config.evaluation.model_copy(update=rounded)
        self.evaluations = Evaluations(rules, state.progress.env_steps)
        self.goal_checks = GoalChecks(config, state.progress)
        self.spaces: Spaces | None = None
        """The run's spaces, from the checkpoint or else from the first actor to join."""
        self.sharder = BatchSharder(self.rank_group, state.progress.trained_steps)
        self.weights_wanted = asyncio.Event()
        """Set while an actor is waiting for a grant, since newer weights would make room for it."""
        self.replicas = Replicas()
        self._start = start
        self._chunk_steps = config.algo.unroll_steps * config.actors.envs_per_actor
        self._pool = pool
        self._streams: dict[ActorCredit, Stream] = {}
        self._finish: pb.StreamChunksResponse | None = None

    def expect(self, decoder: ChunkDecoder) -> None:
        """Sets the chunk decoder. Call it before publishing weights, so before any chunk comes."""
        self._decode = decoder

    def open(self, actor: RegisteredActor, rank: int) -> Stream:
        """Adds an actor's stream, and asks for its first grant."""
        stream = Stream(actor, ActorCredit(rank, actor.slot))
        actor.may_leave_silently = True
        self.rank_group.count_actors(rank, +1)
        self._streams[stream.actor_credit] = stream
        if self._finish:
            stream.outbox.put_nowait(self._finish)
        self._pool.ask(stream.actor_credit)
        self._dispatch()
        return stream

    def close(self, stream: Stream) -> None:
        """Removes a stream, and frees any credit that it held."""
        del self._streams[stream.actor_credit]
        self.rank_group.count_actors(stream.actor_credit.rank, -1)
        self.replicas.release(stream.replica)
        self._pool.withdraw(stream.actor_credit)
        self._dispatch()

    def receive(self, stream: Stream, message: Chunk | Held | None) -> None:
        """Handles the answer to a grant, and asks for the actor's next grant.

        `message` is a chunk, a follower's summary of a chunk, or None if the actor declined.
        """
        if not stream.unanswered_grants:
            raise MalformedError("chunk: sent without a grant")
        stream.unanswered_grants -= 1
        if message and message.sequence > stream.actor.last_sequence:
            if self._admit(stream, message):
                stream.actor.last_sequence = message.sequence
        elif message:
            metrics.DUPLICATE_CHUNKS.inc()
        else:
            stream.held_batches = None
        self._pool.withdraw(stream.actor_credit)
        current_rank = stream.actor_credit.rank
        if message and (rank := self.rank_group.better_rank(current_rank)) is not None:
            move = pb.Move(rank_address=self.rank_group.address_of(rank))
            stream.outbox.put_nowait(pb.StreamChunksResponse(move=move))
        else:
            self._pool.ask(stream.actor_credit)
        self._dispatch()

    def published(self, batches: int) -> None:
        """Notes that a newer version of the weights is available, which makes room for grants."""
        self._pool.published = batches
        self._dispatch()

    def check_goal(self, weights: bytes) -> None:
        """Has the actors play `weights`. The run's progress gets the result."""
        self.goal_checks.begin(weights, self._streams.values())
        self._dispatch()

    def finish(self, stopped_by: str) -> None:
        """Tells every actor, including any that join later, that the run has finished."""
        self._finish = pb.StreamChunksResponse(finish=pb.Finish(stopped_by=stopped_by))
        for stream in self._streams.values():
            stream.outbox.put_nowait(self._finish)

    async def watch_leases(self) -> None:
        """Checks the pool regularly, since a lease can become overdue with no message arriving."""
        while True:
            await asyncio.sleep(_LEASE_CHECK_SECONDS)
            if (self._pool.waiting or self.run_progress.is_checking) and self.run_progress.is_open:
                self._dispatch()

    def _admit(self, stream: Stream, message: Chunk | Held) -> bool:
        """Decodes a chunk and gives it to the pool. Returns False if it must be sent again."""
        version, actor_credit, now = message.version, stream.actor_credit, clock.now()
        if version != self._version(min(version.batches, self._pool.published or 0)):
            raise MalformedError("version: not one that this learner has published")
        if isinstance(message, Held):
            arrival = Arrival.held(message, self._decode)
        else:
            arrival = Arrival.decoded(message, self._decode)
        acting = now - actor_credit.granted_at
        if actor_credit.chunk_seconds == math.inf or acting > actor_credit.lease_seconds:
            acting = 0.0  # A start-up or a freeze would distort the advice on what limits the run.
        fetching = min(max(0.0, arrival.fetch_seconds), acting)
        computing = min(max(0.0, arrival.cpu_seconds), acting)
        self.run_progress.record_effort(
            decoding=arrival.decode_seconds, acting=acting, fetching=fetching, computing=computing
        )
        return self._accept(stream, arrival)

    def _accept(self, stream: Stream, arrival: Arrival) -> bool:
        actor_credit, steps = stream.actor_credit, arrival.unrolls.steps
        with self.run_progress.transaction:
            if not self.run_progress.is_open:
                return True
            if self.run_progress.is_checking:
                return False
            part = ChunkSlice(arrival.version.batches, arrival.unrolls, actor_credit.rank)
            verdict = self._pool.deliver(actor_credit, part, clock.now(), steps / self._chunk_steps)
            if verdict is Verdict.NO_ROOM:
                return False
            if verdict is Verdict.STALE:
                self.run_progress.record_stale(steps)
            self._count(stream.actor.number, arrival)
        return True

    def _count(self, actor: int, arrival: Arrival) -> None:
        """Counts a chunk that the pool has taken."""
        steps = arrival.unrolls.steps
        self.run_progress.record_chunk(actor, steps, arrival.episodes, arrival.wire_bytes)
        log.debug("chunk %d of actor %d has %d steps", arrival.sequence, actor, steps)
        self.run_progress.record_queued(self._pool.queued_steps, [])

    def _dispatch(self) -> None:
        """Sends full batches to the ranks, and then sends grants for whatever room there is."""
        self.goal_checks.advance(self._streams.values())
        self._release_batches()
        if self.run_progress.is_open and not self.run_progress.is_checking:
            self._send_grants()

    def _release_batches(self) -> None:
        progress = self.run_progress
        with progress.transaction:
            steps_by_batch = [
                self.sharder.distribute(batch, self._pool.queue, progress.settings.schedules_json)
                for batch in self._pool.batches(allow_uneven=not progress.is_open)
            ]
            progress.record_queued(self._pool.queued_steps, steps_by_batch)
            if not progress.is_open:
                self.sharder.leader_shards.put(None)

    def _send_grants(self) -> None:
        expired = self._pool.expired_leases
        for actor_credit, batches in self._pool.grants(clock.now()):
            stream = self._streams[actor_credit]
            stream.unanswered_grants += 1
            stream.actor.may_leave_silently = False
            stream.outbox.put_nowait(pb.StreamChunksResponse(grant=self._grant(stream, batches)))
        if self._pool.expired_leases > expired:
            metrics.EXPIRED_LEASES.inc(self._pool.expired_leases - expired)
        metrics.WAITING_ACTORS.set(self._pool.waiting)
        if self._pool.waiting:
            self.weights_wanted.set()
        else:
            self.weights_wanted.clear()

    def _grant(self, stream: Stream, batches: int) -> pb.Grant:
        grant = pb.Grant(
            oldest=self._version(batches),
            acknowledged=stream.actor.last_sequence,
            candidate=self.evaluations.task_for(stream.actor),
            attributes_json=self.run_progress.settings.attributes_json,
            attributes_revision=self.run_progress.settings.revision,
        )
        if league := self.run_progress.league:
            with self.run_progress.transaction:
                grant.opponent = league.draw_opponent()
        stream.replica = replica = self.replicas.assign(stream.replica)
        if replica:
            grant.replica.address, grant.replica.name = str(replica.address), replica.name
        return grant

    def _version(self, batches: int) -> Version:
        return Version(run=self._start.run, incarnation=self._start.incarnation, batches=batches)
