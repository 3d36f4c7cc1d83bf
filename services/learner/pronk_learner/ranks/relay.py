"""A follower's gRPC service. It keeps its actors' tensors and forwards the rest to the leader."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import grpc

from pronk.data.chunk import Chunk
from pronk.v1 import chunk_pb2, ranks_pb2
from pronk.v1 import learner_service_pb2 as pb
from pronk.wire.chunks import ChunkDecoder
from pronk.wire.tensors import MalformedError
from pronk_learner import SERVICE
from pronk_learner.ingest.arrivals import Requests, readable
from pronk_learner.ingest.decoding import Decoding

if TYPE_CHECKING:
    from pronk.v1.learner_service_pb2_grpc import LearnerServiceAsyncStub


@dataclass
class _HeldChunk:
    chunk: Chunk
    shares_left: int | None = None
    """How many more shares may omit it before it is deleted. None until the leader knows of it."""


class Relay:
    """Opens one stream to the leader for each of its actors' streams."""

    def __init__(self, leader: "LearnerServiceAsyncStub") -> None:
        self.address = ""
        """This follower's address, as given to the leader."""
        self._leader = leader
        self._decoding: Decoding | None = None
        self._grace_shares = 0
        self._tickets = count(1)
        self._held: dict[int, _HeldChunk] = {}

    def add_to(self, server: grpc.aio.Server) -> None:
        """Serves StreamChunks, and none of the learner's other calls."""
        handler: Any = grpc.stream_stream_rpc_method_handler(
            self._stream,
            pb.StreamChunksRequest.FromString,
            pb.StreamChunksResponse.SerializeToString,
        )
        calls = grpc.method_handlers_generic_handler(SERVICE, {"StreamChunks": handler})
        server.add_generic_rpc_handlers([calls])

    def expect(self, decoder: ChunkDecoder, max_lag: int) -> None:
        """Sets the chunk decoder, and how long to keep a chunk that the leader doesn't mention."""
        self._decoding = Decoding(decoder)
        # A share is the leader's message that names our unrolls in one batch. Shares made before
        # the leader heard of a chunk may still be in transit. There can't be more of them than the
        # leader's queue holds batches, late chunks included.
        self._grace_shares = 2 * (max_lag + 1) + 1

    def take(self, share: ranks_pb2.Share) -> list[Chunk]:
        """Returns the unrolls that a share names.

        Also deletes the chunks that are used up, and those that the leader has not queued.
        """
        parts, queued = [], set(share.queued_tickets)
        for span in share.spans:
            chunk = self._held[span.ticket].chunk
            parts.append(chunk.split(span.first)[1].split(span.envs)[0])
            if span.first + span.envs == chunk.envs:
                del self._held[span.ticket]
        for ticket, held in list(self._held.items()):
            if held.shares_left is not None and ticket not in queued:
                held.shares_left -= 1
                if held.shares_left < 0:
                    del self._held[ticket]
        return parts

    async def _stream(
        self, request_iterator: Requests, context: grpc.aio.ServicerContext[Any, Any]
    ) -> AsyncIterator[pb.StreamChunksResponse]:
        unanswered: list[int] = []
        call = self._leader.StreamChunks(self._forwarded(request_iterator, unanswered))
        try:
            async for response in call:
                self._start_countdown(unanswered)
                yield response
        except grpc.aio.AioRpcError as error:
            await context.abort(error.code(), error.details() or "")
        finally:
            call.cancel()
            self._start_countdown(unanswered)

    def _start_countdown(self, tickets: list[int]) -> None:
        for ticket in self._held.keys() & tickets:
            self._held[ticket].shares_left = self._grace_shares
        tickets.clear()

    async def _forwarded(self, requests: Requests, tickets: list[int]) -> Requests:
        """Yields an actor's requests for the leader, with each chunk replaced by its summary."""
        async for request in readable(requests):
            if request.HasField("join"):
                request.join.relay = self.address
            elif request.HasField("chunk"):
                try:
                    request = pb.StreamChunksRequest(held=await self._hold(request.chunk))
                    tickets.append(request.held.ticket)
                except MalformedError as error:
                    request = pb.StreamChunksRequest(refusal=str(error))
            elif request.HasField("held"):
                request = pb.StreamChunksRequest()
            yield request

    async def _hold(self, message: chunk_pb2.Chunk) -> ranks_pb2.Held:
        if self._decoding is None:
            raise MalformedError("chunk: sent without a grant")
        arrival = await self._decoding.arrival(message)
        ticket = next(self._tickets)
        assert isinstance(arrival.unrolls, Chunk)
        self._held[ticket] = _HeldChunk(arrival.unrolls)
        return arrival.summary(ticket)
