"""The weights service of protos/pronk/v1/weights_service.proto."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import grpc

from pronk.service.metrics import timed
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2_grpc import WeightsServiceServicer
from pronk.wire.versions import is_at_least
from pronk_weights import metrics

Context = grpc.aio.ServicerContext[Any, Any]

_LONGEST_WAIT_SECONDS = 60.0


class WeightStore(WeightsServiceServicer):
    """Keeps the newest serialised weights in memory, already split into `Poll` responses."""

    def __init__(self) -> None:
        self._version: Version | None = None
        self._responses: list[pb.PollResponse] = []
        self._changed = asyncio.Condition()

    async def Publish(
        self, request_iterator: AsyncIterator[pb.PublishRequest], context: Context
    ) -> pb.PublishResponse:
        with timed(metrics.RECEIVING):
            pieces, size = [], 0
            async for request in request_iterator:
                pieces.append(request.piece)
                size += len(request.piece.data)
                if size > pieces[0].total_bytes or not request.piece.data:
                    break
        if not size or any((p.version, p.total_bytes) != (pieces[0].version, size) for p in pieces):
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT,
                f"piece: {len(pieces)} pieces of {size} bytes in all are not one whole blob",
            )
        version = pieces[0].version
        if self._holds(version) and self._version != version:
            await context.abort(
                grpc.StatusCode.FAILED_PRECONDITION, "the store holds newer weights of this run"
            )

        async with self._changed:
            self._version = version
            self._responses = [pb.PollResponse(piece=piece) for piece in pieces]
            self._changed.notify_all()
        metrics.PUBLISHES.inc()
        metrics.BATCHES.set(version.batches)
        metrics.BLOB_BYTES.set(size)
        return pb.PublishResponse()

    async def Poll(
        self, request: pb.PollRequest, context: Context
    ) -> AsyncIterator[pb.PollResponse]:
        if not self._holds(request.oldest):
            with metrics.WAITING_POLLS.track_inprogress(), suppress(TimeoutError):
                wait = min(_LONGEST_WAIT_SECONDS, request.wait_seconds)
                async with asyncio.timeout(wait), self._changed:
                    await self._changed.wait_for(lambda: self._holds(request.oldest))
        if self._holds(request.oldest):
            responses = self._responses  # A later publish replaces this list and never alters it.
            with timed(metrics.SENDING):
                for response in responses:
                    yield response
            metrics.FETCHES.inc()
            metrics.SENT_BYTES.inc(responses[0].piece.total_bytes)

    async def GetVersion(
        self, request: pb.GetVersionRequest, context: Context
    ) -> pb.GetVersionResponse:
        return pb.GetVersionResponse(version=self._version)

    def _holds(self, oldest: Version) -> bool:
        """Whether the stored weights are at least as new as `oldest`."""
        return self._version is not None and is_at_least(self._version, oldest)
