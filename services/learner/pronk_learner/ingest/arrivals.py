"""A chunk as the books and the credit pool see it, whichever rank it came to."""

import time
from collections.abc import AsyncIterator
from typing import NamedTuple, Self

from google.protobuf.message import DecodeError

from pronk.data.chunk import Chunk, Episodes
from pronk.v1 import chunk_pb2, ranks_pb2
from pronk.v1.learner_service_pb2 import StreamChunksRequest
from pronk.v1.version_pb2 import Version
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.ingest.followers import RemoteUnrolls

Requests = AsyncIterator[StreamChunksRequest]


async def readable(requests: Requests) -> Requests:
    """Ends with a refusal in place of bytes that are no message, which gRPC would call a crash."""
    try:
        async for request in requests:
            yield request
    except DecodeError:
        yield StreamChunksRequest(refusal="chunk: is not a well-formed protobuf message")


class Arrival(NamedTuple):
    sequence: int
    version: Version
    unrolls: Chunk | RemoteUnrolls
    episodes: Episodes
    wire_bytes: int
    fetch_seconds: float
    decode_seconds: float

    @classmethod
    def decoded(cls, message: chunk_pb2.Chunk, decode: ChunkDecoder) -> Self:
        start = time.perf_counter()
        chunk, episodes = decode(message)
        seconds = message.fetch_seconds, time.perf_counter() - start
        return cls(message.sequence, message.version, chunk, episodes, message.ByteSize(), *seconds)

    @classmethod
    def held(cls, message: ranks_pb2.Held, decode: ChunkDecoder) -> Self:
        unrolls = RemoteUnrolls(message.ticket, 0, decode.steps(message.steps))
        episodes = decode.episodes(message.episodes, unrolls.steps)
        seconds = message.fetch_seconds, max(0.0, message.decode_seconds)
        return cls(
            message.sequence, message.version, unrolls, episodes, message.wire_bytes, *seconds
        )

    def summary(self, ticket: int) -> ranks_pb2.Held:
        """What the rank that has decoded it tells the leader."""
        assert isinstance(self.unrolls, Chunk)
        return ranks_pb2.Held(
            ticket=ticket,
            sequence=self.sequence,
            version=self.version,
            episodes=chunk_pb2.Episodes(**self.episodes._asdict()),
            fetch_seconds=self.fetch_seconds,
            steps=self.unrolls.valid.sum(axis=0).tolist(),
            wire_bytes=self.wire_bytes,
            decode_seconds=self.decode_seconds,
        )
