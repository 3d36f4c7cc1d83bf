"""gRPC servers and channels, with the run's token and the options that a real network needs."""

import hmac
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import Counter

from pronk.errors import InputError
from pronk.host.resources import most_connections
from pronk.runtime.address import LOOPBACK, Address
from pronk.runtime.security import TOKEN_VARIABLE, Security
from pronk.wire import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_BOTH_ENDS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Notice within 15 seconds that a peer has vanished without closing its connection.
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_SERVER = (
    *_BOTH_ENDS,
    ("grpc.so_reuseport", 0),  # Otherwise two servers could silently share a port.
    ("grpc.http2.max_ping_strikes", 0),
)
_CHANNEL = (
    *_BOTH_ENDS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 5000),  # Despite its name, the time allowed for connecting.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.service_config_disable_resolution", 1),  # Spares DNS a query that can stall a connect.
    ("grpc.use_local_subchannel_pool", 1),  # So that a new channel starts without old backoff.
)
Stub = TypeVar("Stub")

_HEADER = "authorization"
_TOKEN_ADVICE = f"set {TOKEN_VARIABLE} or --token-file to the run's token"
_REFUSED = Counter("pronk_unauthenticated_calls", "Calls refused for a missing or wrong token.")


def open_channel(address: Address, security: Security, name: str | None = None) -> grpc.Channel:
    """Opens a channel. `name` is the host that `address` was resolved from, for TLS to verify."""
    if security.uses_tls:
        return grpc.secure_channel(str(address), *_client_tls(address, security, name))
    return grpc.insecure_channel(str(address), _options(address))


def open_async_channel(
    address: Address, security: Security, name: str | None = None
) -> grpc.aio.Channel:
    if security.uses_tls:
        return grpc.aio.secure_channel(str(address), *_client_tls(address, security, name))
    return grpc.aio.insecure_channel(str(address), _options(address))


class Listener(NamedTuple):
    """Where and how a service is served."""

    address: Address
    security: Security
    probes: Address | None
    """An extra address for health checks only, without TLS, as Kubernetes' probes need."""

    @classmethod
    def parse(
        cls, listen: str, security: Security, probes: str, token_variable: str = TOKEN_VARIABLE
    ) -> "Listener":
        address = Address.parse(listen)
        security.check_server(address, token_variable)
        return cls(address, security, Address.parse(probes) if probes else None)


@asynccontextmanager
async def serving(
    listener: Listener,
    service_name: str,
    add_service: Callable[[grpc.aio.Server], None],
    own_options: Mapping[str, int] = {},
    token_advice: str = _TOKEN_ADVICE,
) -> AsyncIterator[Address]:
    """Serves one service, with health checks and reflection, and yields the bound address."""
    address, security, probes = listener
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_about_the_server)
    checks = health.aio.HealthServicer()
    await checks.set(service_name, health_pb2.HealthCheckResponse.SERVING)
    guards = [TokenCheck(security.token, token_advice)] if security.token else []
    options = dict(_SERVER) | {"grpc.max_allowed_incoming_connections": most_connections()}
    server = grpc.aio.server(interceptors=guards, options=[*{**options, **own_options}.items()])
    add_service(server)
    reflection.enable_server_reflection(
        [service_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    servers = [("listening", server, address, _server_tls(security))]
    if probes:
        servers.append(("answering probes", grpc.aio.server(options=_SERVER), probes, None))

    async with AsyncExitStack() as stack:
        bound = []
        for doing, server, address, tls in servers:
            health_pb2_grpc.add_HealthServicer_to_server(checks, server)
            bound.append(_bind(server, address, tls))
            await server.start()
            stack.push_async_callback(server.stop, grace=0.2)
            log.info("%s on %s", doing, bound[-1])
        stack.push_async_callback(checks.enter_graceful_shutdown)
        yield bound[0]


def _is_about_the_server(record: logging.LogRecord) -> bool:
    """Filters out the traceback that gRPC logs when a client disconnects during a reply."""
    error = record.exc_info[1] if record.exc_info else None
    return type(error).__name__ != "ExecuteBatchError"


def _bind(server: grpc.aio.Server, address: Address, tls: grpc.ServerCredentials | None) -> Address:
    """Binds the server and returns the actual address, since port 0 picks a free port."""
    try:
        if tls:
            return address._replace(port=server.add_secure_port(str(address), tls))
        return address._replace(port=server.add_insecure_port(str(address)))
    except RuntimeError:
        raise InputError(
            f"can't listen on {address}: it is in use, or is not an address of this machine"
        ) from None


def _server_tls(security: Security) -> grpc.ServerCredentials | None:
    if not (security.key and security.certificate):
        return None
    pair = security.key.read_bytes(), security.certificate.read_bytes()
    clients = _read(security.authority) if security.mutual else None
    return grpc.ssl_server_credentials([pair], clients, require_client_auth=security.mutual)


def _options(address: Address) -> list[tuple[str, int | str]]:
    """On loopback a retry costs nothing, and a local run's services all wait for one another."""
    return [*_CHANNEL, ("grpc.max_reconnect_backoff_ms", 100 if address.host == LOOPBACK else 500)]


def _client_tls(
    address: Address, security: Security, name: str | None
) -> tuple[grpc.ChannelCredentials, Sequence[tuple[str, int | str]]]:
    files = map(_read, (security.authority, security.key, security.certificate))
    name = security.server_name or name
    named = [("grpc.default_authority", name)] if name else []
    return grpc.ssl_channel_credentials(*files), [*_options(address), *named]


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None


def with_token(stub: Stub, token: str | None) -> Stub:
    """Makes every call of `stub` carry the token. gRPC's own call credentials need TLS."""
    if token:
        for name, method in vars(stub).items():
            setattr(stub, name, partial(method, metadata=((_HEADER, f"Bearer {token}"),)))
    return stub


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses calls without the token, except health checks, before reading any message."""

    def __init__(self, token: str, advice: str) -> None:
        self._advice = advice
        self._expected = f"Bearer {token}".encode()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        given = str(dict(handler_call_details.invocation_metadata or ()).get(_HEADER, ""))
        is_health = handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/")
        if is_health or hmac.compare_digest(given.encode(), self._expected):
            return await continuation(handler_call_details)
        _REFUSED.inc()
        problem = "the token is wrong" if given else "it needs a token, and none was given"

        async def refuse(_: object, context: grpc.aio.ServicerContext[Any, Any]) -> NoReturn:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, f"{problem}; {self._advice}")

        return grpc.stream_stream_rpc_method_handler(refuse)
