"""A gRPC server that gives every step the same action. Its argument is its address."""

import asyncio
import sys
from collections.abc import AsyncIterator
from typing import Any

import grpc

from pronk.remote import SERVICE
from pronk.v1 import policy_service_pb2 as pb

_ACTION = pb.PlayResponse(actions=[pb.Action(parts={"action": pb.Values(numbers=[0])})])


async def _play(requests: AsyncIterator[pb.PlayRequest], context: Any) -> None:
    async for _ in requests:
        await context.write(_ACTION)


async def main(address: str) -> None:
    codecs = pb.PlayRequest.FromString, pb.PlayResponse.SerializeToString
    methods = {"Play": grpc.stream_stream_rpc_method_handler(_play, *codecs)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, methods)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
