"""How many Atari steps one rank can take in with each number of cores, with no GPU and no actors.

Recorded chunks are parsed on an event loop, decoded by the learner's threads, and copied by another
thread into the buffers from which a GPU reads a batch. gRPC's own work is left out, since the
senders would need the same cores; `benchmarks.scale` includes it.

python -m benchmarks.ingest ALE/Pong-v5 ALE/Seaquest-v5
"""

import argparse
import asyncio
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from benchmarks.peers.report import markdown_row
from benchmarks.recording import record
from pronk.algorithms.registry import algorithm_class
from pronk.config.loading import load_config
from pronk.data.chunk import Chunk
from pronk.host.allocator import reuse_freed_memory
from pronk.v1 import chunk_pb2
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.ingest.decoding import Decoding
from pronk_learner.training.prefetcher import Staging

_STREAMS = 16
_BATCH_STEPS = 4096


async def take_in(decoder: ChunkDecoder, messages: list[bytes], seconds: float) -> list[float]:
    """Returns the steps in a second, and in a CPU second of the event loop and of the copying."""
    decoding = Decoding(decoder)
    staging = Staging(pinned=False)
    loop = asyncio.get_running_loop()
    waiting: list[Chunk] = []
    steps = 0

    async def stream() -> None:
        nonlocal steps, waiting
        for message in cycle(messages):
            arrival = await decoding.arrival(chunk_pb2.Chunk.FromString(message))
            assert isinstance(arrival.unrolls, Chunk)
            waiting.append(arrival.unrolls)
            if len(waiting) * arrival.unrolls.valid.size >= _BATCH_STEPS:
                batch, waiting = waiting, []
                joined = await loop.run_in_executor(copier, staging.joined, batch)
                steps += joined.valid.size
            if time.monotonic() > start + seconds:
                return

    with ThreadPoolExecutor(1) as copier:
        start = time.monotonic()
        looping = time.thread_time()
        await asyncio.gather(*(stream() for _ in range(_STREAMS)))
        spent = time.monotonic() - start, time.thread_time() - looping
        return [steps / x for x in (*spent, copier.submit(time.thread_time).result())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=["ALE/Pong-v5"])
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()

    reuse_freed_memory()
    sys.setswitchinterval(0.001)
    cpus = sorted(os.sched_getaffinity(0))
    print("| game | cores | steps/s | the event loop's limit | the copying thread's limit |")
    print("|---" * 5 + "|")
    for game in args.games:
        config = load_config("atari-ppo", {"env.id": game})
        spaces, chunks = record(config)
        network = algorithm_class(config).make_network(config, spaces)
        decoder = ChunkDecoder(config, spaces, network)
        messages = [chunk.SerializeToString() for chunk in chunks]
        for cores in (2**power for power in range(len(cpus).bit_length())):
            os.sched_setaffinity(0, cpus[:cores])  # Threads that start later inherit it.
            speeds = asyncio.run(take_in(decoder, messages, args.seconds))
            print(markdown_row(game, cores, *(f"{x:,.0f}" for x in speeds)), flush=True)


if __name__ == "__main__":
    main()
