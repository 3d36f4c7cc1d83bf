"""Passes actors' chunks to the credit pool, and sends out the batches and grants that result.

Everything here runs on the event loop.
"""

import asyncio
import json
import logging
import math
import socket

from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.host.resources import usable_memory
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.chunk_pb2 import Chunk
from pronk.v1.ranks_pb2 import Held
from pronk.v1.version_pb2 import Version
from pronk.wire.chunks import ChunkDecoder
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.arrivals import Arrival
from pronk_learner.ingest.credit import ActorCredit, ChunkSlice, CreditPool, Verdict
from pronk_learner.ingest.decoding import Decoding
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.ingest.followers import BatchSharder, RankGroup
from pronk_learner.ingest.goal_checks import GoalChecks
from pronk_learner.ingest.pacing import ActorPace, Pacer
from pronk_learner.ingest.registry import RegisteredActor, Replicas
from pronk_learner.ingest.streams import Stream
from pronk_learner.state import clock, metrics
from pronk_learner.state.shared import SharedState

log = logging.getLogger(__name__)

_LEASE_CHECK_SECONDS = 0.05
_SECONDS_BETWEEN_REQUESTS = 1.0
_SHARE_OF_MEMORY_FOR_CHUNKS = 0.125


class Intake:
    """Connects the actors' streams to the credit pool."""

    def __init__(
        self, config: Config, start: Version, state: SharedState, pool: CreditPool
    ) -> None:
        self.run_progress = state.progress
        self.rank_group = RankGroup(config.learner.ranks, state.supervisor)
        rounded = {"episodes": config.env.whole_rounds(config.evaluation.episodes)}
        rules = config.evaluation.model_copy(update=rounded)
        self.evaluations = Evaluations(
            rules, state.progress.env_steps, config.env.task_names, config.constraints
        )
        self.goal_checks = GoalChecks(config, state.progress)
        self.spaces: Spaces | None = None
        """The run's spaces, from the checkpoint or else from the first actor to join."""
        self.sharder = BatchSharder(self.rank_group, state.progress.trained_steps)
        self.weights_wanted = asyncio.Event()
        """Set while newer weights would make room for a waiting actor, or notably lower the lag."""
        self.replicas = Replicas()
        self.is_in_float32 = False
        """Whether actors must act in float32, whatever `actors.precision` says."""
        self._start = start
        self._chunk_steps = config.algo.unroll_steps * config.actors.envs_per_actor
        self._pool = pool
        self._config = config
        self._pacer: Pacer | None = None
        self._streams: list[Stream] = []
        self._owners: dict[ActorCredit, Stream] = {}
        self._small_weights = b""
        self._finish: pb.StreamChunksResponse | None = None
        self._asked_to_evaluate = "", 0.0

    def expect(self, decoder: ChunkDecoder, cpus: int) -> None:
        """Sets the chunk decoder. Call it before publishing weights, so before any chunk comes.

        `cpus` is how many the actors on this machine share.
        """
        self._decoding = Decoding(decoder)
        config = self._config
        if config.algo.max_lag is None and not (config.reproducible or config.is_offline):
            room = _SHARE_OF_MEMORY_FOR_CHUNKS * usable_memory()
            self._pacer = Pacer(self._config, int(room // decoder.chunk_bytes), cpus)

    def open(self, actor: RegisteredActor, rank: int) -> Stream:
        """Adds an actor's stream, and asks for its first grant."""
        pace = ActorPace(rank, is_here=actor.host == socket.gethostname())
        if self.run_progress.pace and self.run_progress.pace.limit:  # Others are resting already.
            pace.grants = 0
        stream = Stream(actor, pace)
        actor.may_leave_silently = True
        self.rank_group.count_actors(rank, +1)
        self._streams.append(stream)
        if self._finish:
            stream.outbox.put_nowait(self._finish)
        self._ask(stream)
        self._dispatch()
        return stream

    def close(self, stream: Stream) -> None:
        """Removes a stream, and frees any credit that it held."""
        self._streams.remove(stream)
        self.rank_group.count_actors(stream.rank, -1)
        self.replicas.release(stream.replica)
        for credit in stream.credits:
            self._pool.withdraw(credit)
            self._owners.pop(credit, None)
        self._dispatch()

    async def receive(self, stream: Stream, message: Chunk | Held | None) -> None:
        """Handles the answer to a grant, and asks for the actor's next grant.

        `message` is a chunk, a follower's summary of a chunk, or None if the actor declined.
        """
        stream.require_grant()
        arrived_at = clock.now()  # Decoding is no part of the actor's round trip.
        arrival = await self._arrival(message) if message else None
        credit = stream.note_answer()
        if not arrival:
            stream.held_batches = None
        elif arrival.sequence <= stream.actor.last_sequence:
            metrics.DUPLICATE_CHUNKS.inc()
        elif not stream.is_out_of_order(arrival.sequence):
            if self._admit(stream, credit, arrival, arrived_at):
                stream.actor.last_sequence = arrival.sequence
            else:
                stream.refused_sequence = arrival.sequence
        self._pool.withdraw(credit)
        if message and (rank := self.rank_group.better_rank(stream.rank)) is not None:
            move = pb.Move(rank_address=self.rank_group.address_of(rank))
            stream.outbox.put_nowait(pb.StreamChunksResponse(move=move))
            stream.is_moving = True
        self._ask(stream)
        self._dispatch()

    def published(self, batches: int, small_weights: bytes = b"") -> None:
        """Notes that a newer version of the weights is available, which makes room for grants.

        `small_weights` are that version's, if they are small enough to go with a grant.
        """
        self._pool.published = batches
        self._small_weights = small_weights
        self._dispatch()

    def check_goal(self, weights: bytes) -> None:
        """Has the actors play `weights`. The run's progress gets the result."""
        self.goal_checks.begin(weights, self._streams)
        self._dispatch()

    def advance_check(self) -> None:
        """Acts on the results that the actors have reported for a check of the goal, if any."""
        if self.run_progress.is_checking:
            self._dispatch()

    def finish(self, stopped_by: str) -> None:
        """Tells every actor, including any that join later, that the run has finished."""
        self._finish = pb.StreamChunksResponse(finish=pb.Finish(stopped_by=stopped_by))
        for stream in self._streams:
            stream.outbox.put_nowait(self._finish)

    async def watch_leases(self) -> None:
        """Plans again and checks the pool, since a lease can become overdue with no message."""
        while True:
            await asyncio.sleep(_LEASE_CHECK_SECONDS * max(1, len(self._streams) / 100))
            if self._pacer and not self.run_progress.is_checking:
                self._follow_actors(self._pacer)
            if (self._pool.waiting or self.run_progress.is_checking) and self.run_progress.is_open:
                self._dispatch()
            has_stopped = self.evaluations.is_last and not self.run_progress.is_open
            if has_stopped or self._config.is_offline:
                self._ask_for_evaluation()

    def _ask_for_evaluation(self) -> None:
        """Sends the request by itself, for a run that gives no grants to carry it."""
        asked = self.evaluations.candidate, clock.now() // _SECONDS_BETWEEN_REQUESTS
        if asked == self._asked_to_evaluate:
            return
        self._asked_to_evaluate = asked
        attributes = self.run_progress.settings.attributes_json
        for stream in self._streams:
            if name := self.evaluations.task_for(stream.actor):
                check = pb.Check(candidate=name, is_checkpoint=True, attributes_json=attributes)
                stream.outbox.put_nowait(pb.StreamChunksResponse(check=check))

    def _follow_actors(self, pacer: Pacer) -> None:
        progress = self.run_progress
        job = self.evaluations.job
        evaluators = [x.pace for x in self._streams if job and x.actor is job.actor]
        paces = [stream.pace for stream in self._streams]
        progress.pace = pacer.plan(paces, progress.recent_batches, clock.now(), evaluators)
        self._pool.max_lag = progress.pace.max_lag
        for stream in self._streams:
            self._ask(stream)
            if not stream.pace.grants:
                progress.record_rest(stream.actor.number)

    def _ask(self, stream: Stream) -> None:
        """Makes or cancels requests, until the stream is due as many grants as it may hold."""
        while stream.missing_grants > 0:
            credit = stream.begin_asking()
            self._owners[credit] = stream
            self._pool.ask(credit)
        while stream.missing_grants < 0 and stream.asking:
            self._pool.withdraw(stream.asking.pop())

    async def _arrival(self, message: Chunk | Held) -> Arrival:
        if isinstance(message, Held):
            return Arrival.held(message, self._decoding.decoder)
        return await self._decoding.arrival(message)

    def _admit(
        self, stream: Stream, credit: ActorCredit, arrival: Arrival, arrived_at: float
    ) -> bool:
        """Gives a chunk to the pool. Returns False if it must be sent again."""
        version = arrival.version
        if version != self._version(min(version.batches, self._pool.published or 0)):
            raise MalformedError("version: not one that this learner has published")
        if arrival.timing.busy_seconds:
            self._record_effort(stream, credit, arrival, arrived_at - credit.granted_at)
        return self._accept(stream, credit, arrival)

    def _record_effort(
        self, stream: Stream, credit: ActorCredit, arrival: Arrival, seconds: float
    ) -> None:
        """Notes the work behind a chunk that came `seconds` after its grant."""
        timing = arrival.timing.within(seconds)
        episodes = len(arrival.episodes.returns) / self._config.actors.envs_per_actor
        stream.pace.record_chunk(timing, seconds)
        stream.pace.record_progress(episodes, self._config.algo.unroll_steps)
        acting = timing.busy_seconds if stream.pace.grants > 1 else seconds
        if credit.chunk_seconds == math.inf or seconds > credit.lease_seconds:
            acting = 0.0  # A start-up or a freeze would distort the advice on what limits the run.
        self.run_progress.record_effort(
            decoding=arrival.decode_seconds,
            decoding_threads=self._decoding.threads,
            acting=acting,
            fetching=min(timing.fetch_seconds, acting),
            computing=min(timing.cpu_seconds, acting),
        )

    def _accept(self, stream: Stream, credit: ActorCredit, arrival: Arrival) -> bool:
        steps = arrival.unrolls.steps
        with self.run_progress.transaction:
            if not self.run_progress.is_open:
                return True
            if self.run_progress.is_checking:
                return False
            part = ChunkSlice(arrival.version.batches, arrival.unrolls, credit.rank)
            verdict = self._pool.deliver(credit, part, clock.now(), steps / self._chunk_steps)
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
        self.goal_checks.advance(self._streams)
        self._release_batches()
        is_collecting = self.run_progress.is_open and not self._config.is_offline
        if is_collecting and not self.run_progress.is_checking:
            self._send_grants()

    def _release_batches(self) -> None:
        progress = self.run_progress
        with progress.transaction:
            steps_by_batch = [
                self.sharder.distribute(batch, self._pool.queue, self._changed_settings())
                for batch in self._pool.batches(allow_uneven=not progress.is_open)
            ]
            progress.record_queued(self._pool.queued_steps, steps_by_batch)
            if not progress.is_open:
                self.sharder.leader_shards.put(None)

    def _changed_settings(self) -> str:
        """Returns the algorithm's settings that may have changed during the run, as JSON."""
        schedules = self.run_progress.settings.schedules_json
        pace = self.run_progress.pace
        if not (pace and pace.replay_ratio):
            return schedules
        return json.dumps({**json.loads(schedules or "{}"), "replay_ratio": pace.replay_ratio})

    def _send_grants(self) -> None:
        expired = self._pool.expired_leases
        for credit, batches in self._pool.grants(clock.now()):
            stream = self._owners[credit]
            stream.note_grant(credit)
            stream.actor.may_leave_silently = False
            stream.outbox.put_nowait(pb.StreamChunksResponse(grant=self._grant(stream, batches)))
        if self._pool.expired_leases > expired:
            metrics.EXPIRED_LEASES.inc(self._pool.expired_leases - expired)
        metrics.WAITING_ACTORS.set(self._pool.waiting)
        is_outdated = self._pool.unpublished_batches > self._pool.max_lag // 4
        if self._pool.waiting or (self._pacer and is_outdated):
            self.weights_wanted.set()
        else:
            self.weights_wanted.clear()

    def _grant(self, stream: Stream, batches: int) -> pb.Grant:
        grant = pb.Grant(
            oldest=self._version(batches),
            answers=stream.answers,
            acknowledged=stream.actor.last_sequence,
            candidate=self.evaluations.task_for(stream.actor),
            attributes_json=self.run_progress.settings.attributes_json,
            is_in_float32=self.is_in_float32,
            attributes_revision=self.run_progress.settings.revision,
        )
        weights = self._weights_for(stream, batches)
        if weights and stream.held_batches != batches:
            stream.held_batches = batches
            grant.weights = weights
        if league := self.run_progress.league:
            with self.run_progress.transaction:
                grant.opponent = league.draw_opponent()
        stream.replica = replica = self.replicas.assign(stream.replica)
        if replica:
            grant.replica.address, grant.replica.name = str(replica.address), replica.name
        return grant

    def _weights_for(self, stream: Stream, batches: int) -> bytes:
        """Returns the weights that go with a grant, if the actor is not to fetch them."""
        return self._small_weights if stream.pace.is_far else b""

    def _version(self, batches: int) -> Version:
        return Version(run=self._start.run, incarnation=self._start.incarnation, batches=batches)
