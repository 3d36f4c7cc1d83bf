"""gRPC servers and channels, with the options that a long run on a real network needs."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from pronk.errors import InputError
from pronk.service.address import Address

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 2**30

_BOTH_ENDS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Notice within 20 seconds that a peer has vanished without closing its connection.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_SERVER = (
    *_BOTH_ENDS,
    ("grpc.so_reuseport", 0),  # Or two servers would share a port without a word.
    ("grpc.http2.max_ping_strikes", 0),
)
_CHANNEL = (
    *_BOTH_ENDS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),  # So that a new channel starts without old backoff.
)


def open_channel(address: Address) -> grpc.Channel:
    return grpc.insecure_channel(str(address), _CHANNEL)


def open_async_channel(address: Address) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(str(address), _CHANNEL)


@asynccontextmanager
async def serving(
    address: Address, service_name: str, add_service: Callable[[grpc.aio.Server], None]
) -> AsyncIterator[Address]:
    """Serves one service, with health and reflection. Yields where, since port 0 takes any."""
    server = grpc.aio.server(options=_SERVER)
    add_service(server)
    checks = health.aio.HealthServicer()
    await checks.set(service_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [service_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        bound = address._replace(port=server.add_insecure_port(str(address)))
    except RuntimeError:
        raise InputError(
            f"can't listen on {address}: it is in use, or is not an address of this machine"
        ) from None
    await server.start()
    log.info("listening on %s", bound)
    try:
        yield bound
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(grace=0.2)
