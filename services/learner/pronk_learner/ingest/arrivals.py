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

_LEAST_SECONDS = 1e-5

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


class Timing(NamedTuple):
    """How an actor says that it spent its time on a chunk. chunk.proto describes the fields."""

    busy_seconds: float
    fetch_seconds: float
    cpu_seconds: float
    wait_seconds: float
    was_idle: bool

    @classmethod
    def of(cls, message: chunk_pb2.Chunk | ranks_pb2.Held) -> Self:
        return cls(*(getattr(message, name) for name in cls._fields))

    def within(self, seconds: float) -> "Timing":
        """Makes the times plausible for a chunk that came `seconds` after its grant."""
        busy, fetch, cpu, wait = (min(max(0.0, x), seconds) for x in self[:-1])
        return Timing(max(busy or seconds, _LEAST_SECONDS), fetch, cpu, wait, self.was_idle)


class Arrival(NamedTuple):
    """A received chunk and its metadata. Its tensors may be on another rank."""

    sequence: int
    version: Version
    unrolls: Chunk | RemoteUnrolls
    episodes: Episodes
    wire_bytes: int
    decode_seconds: float
    timing: Timing

    @classmethod
    def decoded(cls, message: chunk_pb2.Chunk, decode: ChunkDecoder) -> Self:
        """Decodes a chunk that an actor sent to this rank."""
        start = time.perf_counter()
        chunk, episodes = decode(message)
        costs = message.ByteSize(), time.perf_counter() - start, Timing.of(message)
        return cls(message.sequence, message.version, chunk, episodes, *costs)

    @classmethod
    def held(cls, message: ranks_pb2.Held, decode: ChunkDecoder) -> Self:
        """Reads a follower's summary of a chunk that it holds."""
        unrolls = RemoteUnrolls(message.ticket, 0, decode.steps(message.steps))
        episodes = decode.episodes(message.episodes, unrolls.steps)
        costs = message.wire_bytes, max(0.0, message.decode_seconds), Timing.of(message)
        return cls(message.sequence, message.version, unrolls, episodes, *costs)

    def summary(self, ticket: int) -> ranks_pb2.Held:
        """Returns what a follower tells the leader about a chunk that it has decoded."""
        assert isinstance(self.unrolls, Chunk)
        return ranks_pb2.Held(
            ticket=ticket,
            sequence=self.sequence,
            version=self.version,
            episodes=chunk_pb2.Episodes(**self.episodes._asdict()),
            steps=self.unrolls.valid.sum(axis=0).tolist(),
            wire_bytes=self.wire_bytes,
            decode_seconds=self.decode_seconds,
            **self.timing._asdict(),
        )
