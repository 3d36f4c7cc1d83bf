"""Waiting for a service that isn't there."""

import logging
import time

import grpc

from pronk.errors import RunError

log = logging.getLogger(__name__)

_PASSING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.INTERNAL,  # A connection that breaks in the middle of a message.
}
_PAUSE_SECONDS = 0.1
_SECONDS_BETWEEN_WARNINGS = 15.0


class Outage:
    """Paces the tries at one service, and speaks up if they go on failing."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._warn_at: float | None = None

    def wait_out(self, error: grpc.RpcError) -> None:
        """Pauses before the next try, or raises if trying again can't help."""
        if error.code() not in _PASSING:
            raise RunError(f"{self._service} refused this actor: {error.details()}") from None
        now = time.monotonic()
        if self._warn_at is None:
            log.info("waiting for %s", self._service)
        elif now > self._warn_at:
            log.warning("still waiting for %s: %s", self._service, error.details())
        if self._warn_at is None or now > self._warn_at:
            self._warn_at = now + _SECONDS_BETWEEN_WARNINGS
        time.sleep(_PAUSE_SECONDS)

    @property
    def is_over(self) -> bool:
        return self._warn_at is None

    def end(self) -> None:
        self._warn_at = None
