"""The weights service of protos/pronk/v1/weights_service.proto."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import grpc
from prometheus_client import Counter, Gauge

from pronk.runtime.metrics import timed
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.weights_service_pb2_grpc import WeightsServiceServicer
from pronk_weights.history import History

Context = grpc.aio.ServicerContext[Any, Any]

_LONGEST_WAIT_SECONDS = 60.0


class WeightStore(WeightsServiceServicer):
    """Checks what is published, and answers each poll as soon as its `History` can."""

    def __init__(self) -> None:
        self._history = History()
        self._changed = asyncio.Condition()

    async def Publish(
        self, request_iterator: AsyncIterator[pb.PublishRequest], context: Context
    ) -> pb.PublishResponse:
        pieces = await _receive(request_iterator, context)
        if pieces[0].HasField("base"):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "piece.base: a blob has none")
        await self._store(pieces, context)
        BLOB_BYTES.set(pieces[0].total_bytes)
        return pb.PublishResponse()

    async def PublishDifference(
        self, request_iterator: AsyncIterator[pb.PublishDifferenceRequest], context: Context
    ) -> pb.PublishDifferenceResponse:
        pieces = await _receive(request_iterator, context)
        base, version = pieces[0].base, pieces[0].version
        is_related = (base.run, base.incarnation) == (version.run, version.incarnation)
        if not (pieces[0].HasField("base") and is_related and base.batches < version.batches):
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT,
                "piece.base: must be an earlier version of the same incarnation",
            )
        await self._store(pieces, context)
        return pb.PublishDifferenceResponse(wants_blob=self._history.wants_blob)

    async def Poll(
        self, request: pb.PollRequest, context: Context
    ) -> AsyncIterator[pb.PollResponse]:
        if not (answer := self._history.answer(request)):
            with WAITING_POLLS.track_inprogress(), suppress(TimeoutError):
                wait = min(_LONGEST_WAIT_SECONDS, request.wait_seconds)
                async with asyncio.timeout(wait), self._changed:
                    answer = await self._changed.wait_for(lambda: self._history.answer(request))
        if answer:
            with timed(SENDING):
                for part in answer:
                    for response in part.responses:
                        yield response
            FETCHES.inc()
            SENT_BYTES.inc(sum(part.size for part in answer))

    async def GetVersion(
        self, request: pb.GetVersionRequest, context: Context
    ) -> pb.GetVersionResponse:
        history = self._history
        return pb.GetVersionResponse(version=history.newest, wants_blob=history.wants_blob)

    async def _store(self, pieces: list[pb.Piece], context: Context) -> None:
        version = pieces[0].version
        if self._history.holds(version) and self._history.newest != version:
            await context.abort(
                grpc.StatusCode.FAILED_PRECONDITION, "the store holds newer weights of this run"
            )
        async with self._changed:
            self._history.add(pieces)
            self._changed.notify_all()
        PUBLISHES.inc()
        BATCHES.set(version.batches)


async def _receive(
    requests: AsyncIterator[pb.PublishRequest | pb.PublishDifferenceRequest], context: Context
) -> list[pb.Piece]:
    """Returns the pieces of one whole blob or difference, and aborts the call on any others."""
    with timed(RECEIVING):
        pieces, size = [], 0
        async for request in requests:
            pieces.append(request.piece)
            size += len(request.piece.data)
            if size > pieces[0].total_bytes or not request.piece.data:
                break
    if not size or any(
        (p.version, p.base, p.total_bytes) != (pieces[0].version, pieces[0].base, size)
        for p in pieces
    ):
        await context.abort(
            grpc.StatusCode.INVALID_ARGUMENT,
            f"piece: {len(pieces)} pieces of {size} bytes in all are not one whole blob",
        )
    return pieces


BATCHES = Gauge("pronk_weights_batches", "Batches that the stored weights were trained on.")
BLOB_BYTES = Gauge("pronk_weights_blob_bytes", "Size of the stored weights.")
WAITING_POLLS = Gauge("pronk_weights_waiting_polls", "Polls that wait for newer weights.")
PUBLISHES = Counter("pronk_weights_publishes", "Blobs and differences stored.")
FETCHES = Counter("pronk_weights_fetches", "Copies of the weights sent.")
SENT_BYTES = Counter("pronk_weights_sent_bytes", "Bytes of weights sent.")

_SECONDS = Counter("pronk_weights_seconds", "Total time spent in calls.", ["phase"])
RECEIVING = _SECONDS.labels("receiving")
SENDING = _SECONDS.labels("sending")
