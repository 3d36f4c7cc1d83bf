"""A TCP proxy on loopback whose connections can be cut, loudly or silently."""

import asyncio
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, address, target):
        self.target, self.pairs = target, []
        self.outage = None
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.server = self.run(asyncio.start_server(self.serve, *address))

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def cut(self, closes):
        """No byte passes again on today's connections, nor on any made before `heal`.

        `closes` has the ends that are told so: "client", "server", both or neither.
        """

        async def cut():
            self.outage = closes
            for pair in self.pairs:
                pair.cut(closes)

        self.run(cut())

    def heal(self):
        self.outage = None

    def close(self):
        async def close():
            self.server.close()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

        self.cut({"client", "server"})
        self.run(close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def serve(self, *client):
        try:
            server = await asyncio.open_connection(*self.target)
        except OSError:
            client[1].close()
            return
        self.pairs.append(pair := Pair(client, server))
        if self.outage is not None:
            pair.cut(self.outage)
        await asyncio.gather(pair.pump("client", "server"), pair.pump("server", "client"))
        self.pairs.remove(pair)


class Pair:
    def __init__(self, client, server):
        self.ends, self.is_cut = {"client": client, "server": server}, False

    def cut(self, closes):
        self.is_cut = True
        for end in closes:
            self.ends[end][1].transport.abort()

    async def pump(self, source, sink):
        (reader, back), (_, writer) = self.ends[source], self.ends[sink]
        with suppress(OSError):
            while data := await reader.read(2**16):
                if not self.is_cut:
                    writer.write(data)
        back.close()
        if not self.is_cut:
            writer.close()
