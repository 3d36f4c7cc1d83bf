"""What a learner and a weight store spend on many actors, with the update left out.

Each stand-in for an actor has connections of its own on loopback. It answers every grant with a
recorded chunk of Pong at 84x84, after fetching the Nature network's weights if the grant asks for
newer ones. Costs are in CPU time, so they don't depend on what the stand-ins take from the CPUs.

python -m benchmarks.scale --actors 16 128 1024
"""

import argparse
import asyncio
import resource
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from http.client import HTTPConnection
from itertools import count

import numpy as np
import psutil

from benchmarks.recording import Recording, record
from benchmarks.services import Servers, serving
from pronk.algorithms.impala_config import ImpalaConfig
from pronk.algorithms.interface import Algorithm
from pronk.config.loading import load_config, parse_overrides
from pronk.config.run import Config
from pronk.config.section import NonNegative
from pronk.data.batch import Batch
from pronk.launch.processes import Service
from pronk.runtime.address import Address
from pronk.runtime.rpc import open_async_channel
from pronk.runtime.security import Security
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2 import PollRequest
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import encode_spaces
from pronk.wire.versions import is_at_least


class NoUpdateConfig(ImpalaConfig):
    seconds: NonNegative = 0
    """How long to sleep in place of each batch's update, as if waiting for a GPU."""


class NoUpdate(Algorithm[NoUpdateConfig]):
    Config = NoUpdateConfig

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        time.sleep(self.config.seconds)
        return iter(())


class StandIn:
    """An actor without environments or a network."""

    def __init__(self) -> None:
        self.chunks = self.fetched_bytes = 0

    async def act(self, learner: Address, store: Address, recording: Recording) -> None:
        async with (
            open_async_channel(learner, Security()) as to_learner,
            open_async_channel(store, Security()) as to_store,
        ):
            stub, weights = LearnerServiceStub(to_learner), WeightsServiceStub(to_store)
            request = pb.RegisterRequest(protocol_version=PROTOCOL_VERSION)
            registering = stub.Register(request, wait_for_ready=True)
            identity = (await anext(aiter(registering))).identity
            call, version, sequences = stub.StreamChunks(), Version(), count(1)
            join = pb.Join(identity=identity, spaces=encode_spaces(recording.spaces))
            await call.write(pb.StreamChunksRequest(join=join))
            async for response in call:
                while not is_at_least(version, oldest := response.grant.oldest):
                    poll = PollRequest(oldest=oldest, wait_seconds=1)
                    async for answer in weights.Poll(poll, wait_for_ready=True):
                        self.fetched_bytes += answer.ByteSize()
                        version.CopyFrom(answer.piece.version)
                sent = pb.StreamChunksRequest(
                    chunk=recording.chunks[self.chunks % len(recording.chunks)]
                )
                sent.chunk.sequence = next(sequences)
                sent.chunk.version.CopyFrom(version)
                await call.write(sent)
                self.chunks += 1


def _spent(servers: Servers, actors: Sequence[StandIn]) -> np.ndarray:
    """The clock, the servers' CPU seconds, the loop's waits, bytes fetched, and actors' chunks."""
    seconds = [sum(_process(x).cpu_times()[:2]) for x in (servers.learner, servers.store)]
    with closing(HTTPConnection(*servers.learner_metrics)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    waited = float(text.partition('phase="waiting_for_data"}')[2].split()[0])
    fetched = sum(actor.fetched_bytes for actor in actors)
    return np.array([time.monotonic(), *seconds, waited, fetched, *(x.chunks for x in actors)])


def _process(service: Service) -> psutil.Process:
    return psutil.Process(service.process.pid)


async def measure(config: Config, recording: Recording, actors: int, seconds: float) -> str:
    """Returns a row of the table. Measuring starts once every actor has sent a chunk."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most_files))  # What users' servers get.
    with serving(config) as servers:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**16), most_files))
        addresses = servers.learner_address, servers.store_address
        stand_ins = [StandIn() for _ in range(actors)]
        async with asyncio.TaskGroup() as tasks:
            acting = [tasks.create_task(x.act(*addresses, recording)) for x in stand_ins]
            while not all(stand_in.chunks for stand_in in stand_ins):
                await asyncio.sleep(0.1)
            before = _spent(servers, stand_ins)
            await asyncio.sleep(seconds)
            wall, learning, storing, waited, fetched, *chunks = _spent(servers, stand_ins) - before
            memory = [_process(x).memory_info().rss / 1e6 for x in (servers.learner, servers.store)]
            for task in acting:
                task.cancel()
    steps = sum(chunks) * config.algo.unroll_steps * config.actors.envs_per_actor
    return (
        f"| {actors:,} | {steps / wall:,.0f} | {steps / learning:,.0f} | {memory[0]:.0f} "
        f"| {waited / wall:.0%} | {min(chunks):.0f} to {max(chunks):.0f} "
        f"| {fetched / steps / 1e3:.1f} | {fetched / storing / 1e6:,.0f} | {memory[1]:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--actors", nargs="+", type=int, default=[16, 128, 1024])
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()

    algo = {
        "name": "benchmarks.scale:NoUpdate",
        "unroll_steps": 32,
        "batch_steps": 2048,
        "max_lag": 8,
    }
    config = load_config(
        "atari", {"algo": algo, "stop.steps": None, **parse_overrides(args.overrides)}
    )
    recording = record(config)
    print(
        "| actors | steps/s | steps for each of the learner's core-seconds | its memory, MB "
        "| its loop waits for data | chunks of one actor | kB of weights for each step "
        "| MB sent for each of the store's core-seconds | its memory, MB |\n" + "|---" * 9 + "|"
    )
    for actors in args.actors:
        print(asyncio.run(measure(config, recording, actors, args.seconds)), flush=True)


if __name__ == "__main__":
    main()
