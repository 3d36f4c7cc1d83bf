"""The learner service of protos/pronk/v1/learner_service.proto."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, NoReturn

import grpc

from pronk.config.run import Config
from pronk.service.address import Address
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.learner_service_pb2_grpc import LearnerServiceServicer
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError
from pronk_learner import metrics
from pronk_learner.intake import Intake, Stream
from pronk_learner.roster import Roster
from pronk_learner.tracker import Tracker

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
Requests = AsyncIterator[pb.StreamChunksRequest]


class LearnerService(LearnerServiceServicer):
    """Checks what actors say, and hands it to the intake."""

    def __init__(
        self,
        config: Config,
        roster: Roster,
        intake: Intake,
        tracker: Tracker,
        weights: Address,
        status: Callable[[], pb.GetStatusResponse],
        failed: Callable[[pb.Failure], None],
    ) -> None:
        self._config_json = config.model_dump_json()
        self._roster = roster
        self._intake = intake
        self._tracker = tracker
        self._weights = weights
        self._status = status
        self._failed = failed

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
        identity, member = self._roster.register(wanted_slot)
        try:
            yield pb.RegisterResponse(
                identity=identity,
                slot=member.slot,
                config_json=self._config_json,
                weights_address=str(self._weights),
            )
            await asyncio.Future()  # Until the actor goes, which cancels this.
        finally:
            member.is_registering = False

    async def StreamChunks(
        self, request_iterator: Requests, context: Context
    ) -> AsyncIterator[pb.StreamChunksResponse]:
        first = await anext(request_iterator, pb.StreamChunksRequest())
        if not first.HasField("join"):
            await _refuse(context, grpc.StatusCode.INVALID_ARGUMENT, "join: should come first")
        member = self._roster.join(first.join.identity)
        if member is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "identity: unknown; register again")
        try:
            await self._agree_on_spaces(first.join, context)
            self._tracker.joined(member.number)
            log.info("actor %d joined", member.number)
            stream = self._intake.open(member)
            reader = asyncio.create_task(self._read(request_iterator, stream))
            try:
                while response := await stream.outbox.get():
                    yield response
                    if response.HasField("finish"):
                        return
                await reader
            finally:
                reader.cancel()
                self._intake.close(stream)
        except MalformedError as error:
            await _refuse(context, grpc.StatusCode.INVALID_ARGUMENT, str(error))
        finally:
            self._roster.leave(member)
            if not member.streams:
                self._tracker.left(member.number)
                log.info("actor %d left", member.number)

    async def ReportFailure(
        self, request: pb.ReportFailureRequest, context: Context
    ) -> pb.ReportFailureResponse:
        self._failed(request.failure)
        return pb.ReportFailureResponse()

    async def GetStatus(
        self, request: pb.GetStatusRequest, context: Context
    ) -> pb.GetStatusResponse:
        return self._status()

    async def _agree_on_spaces(self, join: pb.Join, context: Context) -> None:
        theirs, ours = decode_spaces(join.spaces), self._intake.spaces
        if ours is None:
            self._intake.spaces = theirs
        elif encode_spaces(ours) != encode_spaces(theirs):
            await _refuse(
                context,
                grpc.StatusCode.FAILED_PRECONDITION,
                f"spaces: the run has {ours.env}, and this actor has {theirs.env}"
                if encode_spaces(ours.env.parts()) != encode_spaces(theirs.env.parts())
                else "spaces: this actor's connectors give other parts than the run's",
            )

    async def _read(self, requests: Requests, stream: Stream) -> None:
        try:
            async for request in requests:
                kind = request.WhichOneof("kind")
                if kind not in ("chunk", "decline"):
                    raise MalformedError("chunk: only answers to grants should follow the join")
                self._intake.receive(stream, request.chunk if kind == "chunk" else None)
        finally:
            stream.outbox.put_nowait(None)


async def _refuse(context: Context, code: grpc.StatusCode, details: str) -> NoReturn:
    """`details` starts with the name of the field at fault."""
    metrics.REFUSALS.labels(details.partition(":")[0]).inc()
    log.warning("refused the actor at %s: %s", context.peer(), details)
    await context.abort(code, details[:2000])
