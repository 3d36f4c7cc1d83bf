"""The learner service of protos/pronk/v1/learner_service.proto."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any, NoReturn

import grpc

import pronk
from pronk.config.env import ANY_ATTRIBUTE, check_attributes
from pronk.config.live import ATTRIBUTE
from pronk.data.space_differences import spaces_difference
from pronk.errors import InputError
from pronk.text import one_line
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.chunk_pb2 import Chunk
from pronk.v1.learner_service_pb2_grpc import LearnerServiceServicer
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.arrivals import Requests, readable
from pronk_learner.ingest.evaluations import EvaluationJob
from pronk_learner.ingest.failures import VANISHED
from pronk_learner.ingest.intake import Intake
from pronk_learner.ingest.registry import MAX_ACTORS, ActorRegistry
from pronk_learner.ingest.streams import Stream
from pronk_learner.ingest.watchers import Watchers
from pronk_learner.state import clock, metrics

log = logging.getLogger(__name__)

_FIELDS = {
    *Chunk.DESCRIPTOR.fields_by_name,
    "protocol_version",
    "actors",
    "join",
    "spaces",
    "held",
    "identity",
    "release",
    "returns",
    "costs",
}
"""The allowed labels of the refusals metric, so that callers can't create unlimited series."""

Context = grpc.aio.ServicerContext[Any, Any]


class LearnerService(LearnerServiceServicer):
    """Validates calls from actors and followers, and passes them to the intake or rank group."""

    def __init__(
        self,
        weights_address: str,
        registry: ActorRegistry,
        intake: Intake,
        watchers: Watchers,
        get_status: Callable[[], pb.GetStatusResponse],
        on_actor_failure: Callable[[pb.Failure], None],
    ) -> None:
        self.graph_answers: Mapping[bool, pb.GetGraphsResponse] = {}
        self._weights_address, self._watchers = weights_address, watchers
        self._attribute_names = {ANY_ATTRIBUTE}  # Until an actor has listed them.
        self._registry = registry
        self._intake = intake
        self._rank_group = intake.rank_group
        self._run_progress = intake.run_progress
        self._get_status = get_status
        self._on_actor_failure = on_actor_failure

    async def Register(
        self, request: pb.RegisterRequest, context: Context
    ) -> AsyncIterator[pb.RegisterResponse]:
        if request.protocol_version != PROTOCOL_VERSION:
            await _refuse(
                context,
                grpc.StatusCode.FAILED_PRECONDITION,
                f"protocol_version: the learner speaks {PROTOCOL_VERSION}, "
                f"not {request.protocol_version}",
            )
        wanted_slot = request.slot if request.HasField("slot") else None
        registered = self._registry.register(wanted_slot, request.host, {*request.taken_slots})
        if not registered:
            details = f"actors: this learner takes {self._registry.capacity:,} at most"
            if self._run_progress.config.reproducible:
                details += ", since a reproducible run has exactly actors.count"
            elif self._registry.capacity < MAX_ACTORS:
                details += "; to take more, raise its hard limit on open files (ulimit -Hn)"
            await _refuse(context, grpc.StatusCode.RESOURCE_EXHAUSTED, details)
        identity, actor = registered
        config = self._run_progress.config
        actor.may_leave_silently = config.has_clients or not config.has_env
        spaces = self._intake.spaces if config.has_clients else None
        try:
            yield pb.RegisterResponse(
                identity=identity,
                slot=actor.slot,
                config_json=self._run_progress.config.model_dump_json(),
                weights_address=self._weights_address,
                rank_address=self._rank_group.address_of(actor.slot % self._rank_group.size),
                slot_free_in_seconds=max(0.0, actor.slot_free_at - clock.now()),
                spaces=encode_spaces(spaces) if spaces else None,
            )
            await asyncio.Future()  # Waits until the actor disconnects, which cancels the call.
        finally:
            actor.is_registering = False
            actor.seen_at = clock.now()
            has_vanished = not (actor.last_sequence or actor.may_leave_silently)
            if self._run_progress.is_open and has_vanished:
                self._on_actor_failure(pb.Failure(host=request.host, cause=VANISHED))

    async def StreamChunks(
        self, request_iterator: Requests, context: Context
    ) -> AsyncIterator[pb.StreamChunksResponse]:
        requests = readable(request_iterator)
        first = await anext(requests, pb.StreamChunksRequest())
        if not first.HasField("join"):
            await _refuse(context, grpc.StatusCode.INVALID_ARGUMENT, "join: should come first")
        if first.join.identity.run != self._registry.run:
            await _refuse(context, grpc.StatusCode.NOT_FOUND, "identity: of another run")
        rank = self._rank_group.rank_at(first.join.relay)
        if rank is None or (actor := self._registry.join(first.join.identity)) is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "identity: unknown; register again")
        try:
            await self._agree_on_spaces(first.join, context)
            self._run_progress.record_join(actor.number, is_here=actor.host == socket.gethostname())
            self._attribute_names = {*first.join.attributes}
            log.info("actor %d joined", actor.number)
            stream = self._intake.open(actor, rank)
            reader = asyncio.create_task(self._read(requests, stream))
            try:
                while response := await stream.outbox.get():
                    yield response
                    if response.WhichOneof("kind") not in ("grant", "check"):
                        return
                await reader
            finally:
                reader.cancel()
                self._intake.close(stream)
        except MalformedError as error:
            await _refuse(context, grpc.StatusCode.INVALID_ARGUMENT, str(error))
        finally:
            self._registry.leave(actor)
            if not actor.streams:
                self._run_progress.record_leave(actor.number)
                log.info("actor %d left", actor.number)

    async def Follow(
        self, request_iterator: AsyncIterator[pb.FollowRequest], context: Context
    ) -> AsyncIterator[pb.FollowResponse]:
        offer = (await anext(request_iterator, pb.FollowRequest())).offer
        if offer.release != pronk.__version__:
            details = f"release: the leader has Pronk {pronk.__version__}, not {offer.release!r}"
            await _refuse(context, grpc.StatusCode.FAILED_PRECONDITION, details)
        if (follower := self._rank_group.admit(one_line(offer.address))) is None:
            details = f"it already has all of its learner.ranks ({self._rank_group.size})"
            await context.abort(grpc.StatusCode.UNAVAILABLE, details)

        async def read() -> None:
            async for request in request_iterator:
                self._rank_group.note_leaving(follower, request.leaving)

        reader = asyncio.create_task(read())
        try:
            while response := await follower.outbox.get():
                yield response
        finally:
            reader.cancel()
            self._rank_group.leave(follower)

    async def ReportFailure(
        self, request: pb.ReportFailureRequest, context: Context
    ) -> pb.ReportFailureResponse:
        if actor := self._registry.find(request.identity):
            actor.may_leave_silently = True
        self._on_actor_failure(request.failure)
        return pb.ReportFailureResponse()

    async def GetGraphs(
        self, request: pb.GetGraphsRequest, context: Context
    ) -> pb.GetGraphsResponse:
        if request.for_evaluation not in self.graph_answers:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the learner has no such graphs now")
        return self.graph_answers[request.for_evaluation]

    async def GetCandidate(
        self, request: pb.GetCandidateRequest, context: Context
    ) -> pb.GetCandidateResponse:
        job = await self._job(request.identity, request.candidate, context)
        return pb.GetCandidateResponse(weights=job.weights)

    async def GetOpponent(
        self, request: pb.GetOpponentRequest, context: Context
    ) -> pb.GetOpponentResponse:
        league = self._run_progress.league
        if not league or (weights := league.weights.get(request.name)) is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "name: not one of the opponents")
        return pb.GetOpponentResponse(weights=weights)

    async def ReportEvaluation(
        self, request: pb.ReportEvaluationRequest, context: Context
    ) -> pb.ReportEvaluationResponse:
        job = await self._job(request.identity, request.candidate, context)
        try:
            job.report(request.returns, request.cut_episodes, request.costs)
        except MalformedError as error:
            await _refuse(context, grpc.StatusCode.INVALID_ARGUMENT, str(error))
        self._intake.advance_check()
        return pb.ReportEvaluationResponse()

    async def GetStatus(
        self, request: pb.GetStatusRequest, context: Context
    ) -> pb.GetStatusResponse:
        return self._get_status()

    async def Watch(
        self, request: pb.WatchRequest, context: Context
    ) -> AsyncIterator[pb.WatchResponse]:
        async with aclosing(self._watchers.responses()) as responses:
            async for response in responses:
                yield response

    async def Steer(self, request: pb.SteerRequest, context: Context) -> pb.SteerResponse:
        try:
            settings = dict(json.loads(request.settings_json or "{}"))
            names = [key.removeprefix(ATTRIBUTE) for key in settings if key.startswith(ATTRIBUTE)]
            check_attributes(names, self._attribute_names)
            self._run_progress.change(settings)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error) if isinstance(error, InputError) else "settings_json: not an object"
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, one_line(cause[:2000]))
        if request.stop:
            self._run_progress.stop("callback")
        return pb.SteerResponse()

    async def _job(self, identity: pb.Identity, name: str, context: Context) -> EvaluationJob:
        """Returns the actor's job of that name, or aborts the call."""
        actor = self._registry.find(identity)
        jobs = self._intake.evaluations.job, *self._intake.goal_checks.jobs
        theirs = [job for job in jobs if job and job.is_for(actor, name)]
        if not theirs:
            details = "candidate: not one that this actor is to evaluate"
            await context.abort(grpc.StatusCode.NOT_FOUND, details)
        return theirs[0]

    async def _agree_on_spaces(self, join: pb.Join, context: Context) -> None:
        """Adopts the first actor's spaces, and refuses a later actor whose spaces differ."""
        theirs, ours = decode_spaces(join.spaces), self._intake.spaces
        if ours is None:
            self._intake.spaces = theirs
        elif encode_spaces(ours) != encode_spaces(theirs):
            difference = spaces_difference(ours.env, theirs.env)
            details = (
                f"spaces: this actor's environment is not the run's: {difference}"
                if difference
                else "spaces: this actor's connectors produce different parts from the run's"
            )
            await _refuse(context, grpc.StatusCode.FAILED_PRECONDITION, details)

    async def _read(self, requests: Requests, stream: Stream) -> None:
        """Passes an actor's answers to the intake until its stream ends."""
        try:
            async for request in requests:
                match request.WhichOneof("kind"), stream.rank > 0:
                    case "chunk", False:
                        await self._intake.receive(stream, request.chunk)
                    case "held", True:
                        await self._intake.receive(stream, request.held)
                    case "decline", _:
                        await self._intake.receive(stream, None)
                    case "refusal", _:
                        raise MalformedError(request.refusal)
                    case _:
                        raise MalformedError("chunk: only answers to grants should follow the join")
        finally:
            stream.outbox.put_nowait(None)


async def _refuse(context: Context, code: grpc.StatusCode, details: str) -> NoReturn:
    """Logs, counts and aborts a call. `details` starts with the name of the field at fault."""
    details = one_line(details[:2000])
    field = details.partition(":")[0]
    metrics.REFUSALS.labels(field if field in _FIELDS else "chunk").inc()
    log.warning("refused the caller at %s: %s", context.peer(), details)
    await context.abort(code, details)
