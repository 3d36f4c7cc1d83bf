"""Clients that each send one CartPole's messages on their own connection, with no simulator."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle
from statistics import median
from typing import Any

import gymnasium
import numpy as np

from pronk.data.spaces import EnvSpaces
from pronk.runtime.address import Address
from pronk.runtime.rpc import open_async_channel
from pronk.runtime.security import Security
from pronk.v1 import policy_service_pb2 as pb
from pronk.v1.policy_service_pb2_grpc import PolicyServiceStub
from pronk.wire.play import encode_client_spaces

_EPISODE_STEPS = 200


def _episode() -> list[pb.PlayRequest]:
    """The requests of an episode, the last of which begins the next."""
    random = np.random.default_rng(0)

    def step(kind: pb.StepKind.ValueType, reward: float) -> pb.Step:
        values = pb.Values(numbers=random.normal(0, 0.1, 4))
        return pb.Step(kind=kind, reward=reward, observation={"observation": values})

    middle = [[step(pb.STEP_KIND_NEXT, 1)] for _ in range(_EPISODE_STEPS - 1)]
    end = [pb.Step(kind=pb.STEP_KIND_TERMINATED, reward=1), step(pb.STEP_KIND_FIRST, 0)]
    return [pb.PlayRequest(steps=steps) for steps in [*middle, end]]


_REQUESTS = _episode()


class _Client:
    def __init__(self, call: Any) -> None:
        self.steps = 0
        self._call = call
        self._requests = cycle(_REQUESTS)

    async def send(self, request: pb.PlayRequest | None = None) -> None:
        await self._call.write(request or next(self._requests))
        if not isinstance(await self._call.read(), pb.PlayResponse):
            raise SystemExit("the server has ended a stream")
        self.steps += 1

    async def play(self, until: Callable[[], bool]) -> None:
        while not until():
            await self.send()


@asynccontextmanager
async def _clients(address: Address, count: int) -> AsyncIterator[list[_Client]]:
    env = gymnasium.make("CartPole-v1")
    spaces = encode_client_spaces(EnvSpaces(env.observation_space, env.action_space))
    async with AsyncExitStack() as stack:
        clients = []
        for _ in range(count):
            channel = await stack.enter_async_context(open_async_channel(address, Security()))
            clients.append(_Client(PolicyServiceStub(channel).Play(wait_for_ready=True)))
            await clients[-1].send(pb.PlayRequest(hello=pb.Hello(spaces=spaces)))
        yield clients


async def steps_per_second(address: Address, count: int, seconds: float) -> float:
    """The timing begins once the server has answered each client a thousand times."""
    async with _clients(address, count) as clients:
        await asyncio.gather(*(x.play(lambda: clients[0].steps > 1000) for x in clients))
        before = sum(x.steps for x in clients)
        start = time.perf_counter()
        await asyncio.gather(
            *(x.play(lambda: time.perf_counter() > start + seconds) for x in clients)
        )
        return (sum(x.steps for x in clients) - before) / (time.perf_counter() - start)


async def median_latencies(addresses: list[Address], steps: int) -> list[float]:
    """The servers take turns, with one client each."""
    async with AsyncExitStack() as stack:
        clients = [(await stack.enter_async_context(_clients(x, 1)))[0] for x in addresses]
        seconds: list[list[float]] = [[] for _ in clients]
        for _ in range(steps // 100):
            for client, own in zip(clients, seconds, strict=True):
                for _ in range(100):
                    start = time.perf_counter()
                    await client.send()
                    own.append(time.perf_counter() - start)
    return [median(own) for own in seconds]


async def in_rounds(address: Address, count: int, steps: int, note: Callable[[], None]) -> None:
    """Calls `note` five times, each after `steps` more of every client."""
    async with _clients(address, count) as clients:
        for _ in range(5):
            for _ in range(steps):
                await asyncio.gather(*(client.send() for client in clients))
            note()
