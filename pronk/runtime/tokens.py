"""The run's token on the wire: clients send it with each call, and servers insist on it."""

import hmac
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import grpc
from grpc_health.v1 import health
from prometheus_client import Counter

Stub = TypeVar("Stub")

_HEADER = "authorization"
_REFUSED = Counter("pronk_unauthenticated_calls", "Calls refused for a missing or wrong token.")


def with_token(stub: Stub, token: str | None) -> Stub:
    """Makes every call of `stub` carry the token. gRPC's own call credentials need TLS."""
    if token:
        for name, method in vars(stub).items():
            setattr(stub, name, partial(method, metadata=((_HEADER, f"Bearer {token}"),)))
    return stub


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses calls without the token, except health checks, before reading any message."""

    def __init__(self, token: str) -> None:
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
            details = f"{problem}; set PRONK_TOKEN or --token-file to the run's token"
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, details)

        return grpc.stream_stream_rpc_method_handler(refuse)
