"""Waiting for a service that isn't there."""

import logging
import time

import grpc

from pronk.errors import InputError, RunError
from pronk.service.address import Address
from pronk.service.refusals import explain_refusal
from pronk.service.security import Security

log = logging.getLogger(__name__)

_RETRYABLE = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.INTERNAL,  # A connection that breaks in the middle of a message.
}
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 2.0
_FIRST_WARNING_SECONDS = 15.0


class Outage:
    """Paces the retries of calls to one service, and warns at growing intervals."""

    def __init__(
        self, service: str, address: Address, security: Security, name: str | None = None
    ) -> None:
        self._service = f"{service} at {address}"
        self._peer = address, security, name
        self._since: float | None = None
        self._warn_after = _FIRST_WARNING_SECONDS

    def wait_out(self, error: grpc.RpcError) -> None:
        """Pauses before the next try, or raises if trying again can't help."""
        if refusal := explain_refusal(error, *self._peer):
            raise InputError(f"can't use {self._service}: {refusal}") from None
        if error.code() not in _RETRYABLE:
            raise RunError(f"{self._service} refused this process: {error.details()}") from None
        if self._since is None:
            log.info("waiting for %s", self._service)
            self._since, self._warn_after = time.monotonic(), _FIRST_WARNING_SECONDS
        lasted = time.monotonic() - self._since
        if lasted > self._warn_after:
            log.warning("still waiting for %s: %s", self._service, error.details())
            self._warn_after *= 4
        time.sleep(min(max(_SHORTEST_PAUSE_SECONDS, lasted / 100), _LONGEST_PAUSE_SECONDS))

    @property
    def is_over(self) -> bool:
        return self._since is None

    def end(self) -> None:
        self._since = None
