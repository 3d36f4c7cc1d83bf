"""Decodes a rank's chunks, on several threads if they are large."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from pronk.host.resources import usable_cpus
from pronk.v1.chunk_pb2 import Chunk
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.ingest.arrivals import Arrival

_FEWEST_BYTES_FOR_THREADS = 2**19
"""A smaller chunk takes less time to decode than to hand to a thread and back."""
_MOST_THREADS = 8


class Decoding:
    """Decompressing and checking a large chunk releases the GIL, so threads work side by side.

    A stream waits for each of its chunks, so they stay in order.
    """

    def __init__(self, decoder: ChunkDecoder) -> None:
        self.decoder = decoder
        self.threads = 1
        """How many chunks can be decoded at once."""
        self._pool = None
        if decoder.chunk_bytes >= _FEWEST_BYTES_FOR_THREADS:
            self.threads = min(usable_cpus(), _MOST_THREADS)
            self._pool = ThreadPoolExecutor(self.threads, "decoder")

    async def arrival(self, message: Chunk) -> Arrival:
        if self._pool is None:
            return Arrival.decoded(message, self.decoder)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._pool, Arrival.decoded, message, self.decoder)
