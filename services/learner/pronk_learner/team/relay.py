"""A follower's service: it keeps its actors' tensors, and passes all the rest on to the leader."""

from collections.abc import AsyncIterator, Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

import grpc

from pronk.chunk import Chunk
from pronk.v1 import chunk_pb2, ranks_pb2
from pronk.v1 import learner_service_pb2 as pb
from pronk.wire.chunks import ChunkDecoder
from pronk.wire.tensors import MalformedError
from pronk_learner import SERVICE
from pronk_learner.arrivals import Arrival, Requests, readable

if TYPE_CHECKING:
    from pronk.v1.learner_service_pb2_grpc import LearnerServiceAsyncStub


class Relay:
    """Opens one stream to the leader for each of its actors' streams."""

    def __init__(self, leader: "LearnerServiceAsyncStub") -> None:
        self.address = ""
        """As it was offered to the leader."""
        self._leader = leader
        self._decode: ChunkDecoder | None = None
        self._max_lag = 0
        self._tickets = count(1)
        self._held: dict[int, tuple[int | None, Chunk]] = {}  # With the last batch that may use it.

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
        self._decode, self._max_lag = decoder, max_lag

    def take(self, share: ranks_pb2.Share) -> list[Chunk]:
        """Also lets go of every chunk that no later batch can use, whatever became of it."""
        parts = [self._held[x.ticket][1].split(x.first)[1].split(x.envs)[0] for x in share.spans]
        self._held = dict(self._still_usable(share.batches))
        return parts

    async def _stream(
        self, request_iterator: Requests, context: grpc.aio.ServicerContext[Any, Any]
    ) -> AsyncIterator[pb.StreamChunksResponse]:
        call = self._leader.StreamChunks(self._passed_on(request_iterator))
        try:
            async for response in call:
                yield response
        except grpc.aio.AioRpcError as error:
            await context.abort(error.code(), error.details() or "")
        finally:
            call.cancel()

    async def _passed_on(self, requests: Requests) -> Requests:
        async for request in readable(requests):
            if request.HasField("join"):
                request.join.relay = self.address
            elif request.HasField("chunk"):
                try:
                    request = pb.StreamChunksRequest(held=self._hold(request.chunk))
                except MalformedError as error:
                    request = pb.StreamChunksRequest(refusal=str(error))
            elif request.HasField("held"):
                request = pb.StreamChunksRequest()
            yield request

    def _hold(self, message: chunk_pb2.Chunk) -> ranks_pb2.Held:
        if self._decode is None:
            raise MalformedError("chunk: sent without a grant")
        arrival, ticket = Arrival.decoded(message, self._decode), next(self._tickets)
        assert isinstance(arrival.unrolls, Chunk)
        self._held[ticket] = None, arrival.unrolls
        return arrival.summary(ticket)

    def _still_usable(self, batches: int) -> Iterator[tuple[int, tuple[int, Chunk]]]:
        """A chunk that came before batch b's share was made with version b at the newest."""
        for ticket, (last, chunk) in self._held.items():
            last = batches + self._max_lag if last is None else last
            if last > batches:
                yield ticket, (last, chunk)
