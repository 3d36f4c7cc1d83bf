"""A TCP proxy on loopback that behaves like one slow link."""

import asyncio
import math
import time
from contextlib import suppress

from pronk.runtime.address import Address


class Link:
    """All its connections share the bandwidth of each direction."""

    def __init__(self) -> None:
        self.delay_seconds = 0.0
        """Added in each direction."""
        self.bytes_per_second = math.inf
        self.affects_new_connections = False
        self.is_up = asyncio.Event()
        """While it is clear, nothing passes, and neither end is told."""
        self.is_up.set()
        self._busy_until = [0.0, 0.0]

    async def serve(self, address: Address, target: Address) -> asyncio.Server:
        async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            is_affected = self.affects_new_connections
            with suppress(OSError, asyncio.CancelledError):
                if is_affected:
                    await self.is_up.wait()
                far_reader, far_writer = await asyncio.open_connection(*target)
                await asyncio.gather(
                    self._carry(reader, far_writer, 0, is_affected),
                    self._carry(far_reader, writer, 1, is_affected),
                )
            writer.close()

        return await asyncio.start_server(connect, *address)

    async def _carry(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, way: int, is_affected: bool
    ) -> None:
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                due, data = await on_the_way.get()
                if is_affected:
                    await asyncio.sleep(due - time.monotonic())
                    await self.is_up.wait()
                if not data or sink.is_closing():
                    return sink.close()
                sink.write(data)

        delivering = asyncio.create_task(deliver())
        with suppress(OSError):
            while data := await source.read(2**16):
                on_the_way.put_nowait((self._arrival(way, len(data)) if is_affected else 0, data))
        on_the_way.put_nowait((0, b""))
        await delivering

    def _arrival(self, way: int, size: int) -> float:
        start = max(time.monotonic(), self._busy_until[way])
        self._busy_until[way] = start + size / self.bytes_per_second
        return self._busy_until[way] + self.delay_seconds
