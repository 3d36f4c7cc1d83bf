"""A received chunk, whether this rank decoded it or a follower did."""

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
    """Yields the requests, and ends with a refusal if one isn't valid protobuf.

    Otherwise gRPC would report the decoding error as a crash of the server.
    """
    try:
        async for request in requests:
            yield request
    except DecodeError:
        yield StreamChunksRequest(refusal="chunk: is not a well-formed protobuf message")


class Arrival(NamedTuple):
    """A received chunk and its metadata. Its tensors may be on another rank."""

    sequence: int
    version: Version
    unrolls: Chunk | RemoteUnrolls
    episodes: Episodes
    wire_bytes: int
    fetch_seconds: float
    decode_seconds: float
    cpu_seconds: float

    @classmethod
    def decoded(cls, message: chunk_pb2.Chunk, decode: ChunkDecoder) -> Self:
        """Decodes a chunk that an actor sent to this rank."""
        start = time.perf_counter()
        chunk, episodes = decode(message)
        seconds = message.fetch_seconds, time.perf_counter() - start, message.cpu_seconds
        return cls(message.sequence, message.version, chunk, episodes, message.ByteSize(), *seconds)

    @classmethod
    def held(cls, message: ranks_pb2.Held, decode: ChunkDecoder) -> Self:
        """Reads a follower's summary of a chunk that it holds."""
        unrolls = RemoteUnrolls(message.ticket, 0, decode.steps(message.steps))
        episodes = decode.episodes(message.episodes, unrolls.steps)
        seconds = message.fetch_seconds, max(0.0, message.decode_seconds), message.cpu_seconds
        return cls(
            message.sequence, message.version, unrolls, episodes, message.wire_bytes, *seconds
        )

    def summary(self, ticket: int) -> ranks_pb2.Held:
        """Returns what a follower tells the leader about a chunk that it has decoded."""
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
            cpu_seconds=self.cpu_seconds,
        )
