"""Waits for a service that isn't there, unless it has refused the caller's credentials."""

import logging
import socket
import ssl
import time

import grpc

from pronk.errors import InputError, RunError
from pronk.runtime.address import Address
from pronk.runtime.security import Security

log = logging.getLogger(__name__)

_RETRYABLE = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.INTERNAL,  # A connection that breaks in the middle of a message.
}
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 2.0
_FIRST_WARNING_SECONDS = 15.0
_PROBE_SECONDS = 2.0
_UNREACHABLE = ("connection refused", "no route", "unreachable", "timed out", "dns", "resol")


def explain_refusal(
    error: grpc.RpcError, address: Address, security: Security, name: str | None = None
) -> str | None:
    """What is wrong with the credentials, or None if trying again may help.

    gRPC reports a failed handshake as UNAVAILABLE, often with no more than "Socket closed", so this
    makes a handshake of its own to find out. `name` is as for `open_channel`.
    """
    details = error.details() or ""
    if error.code() == grpc.StatusCode.UNAUTHENTICATED:
        return details
    is_unreachable = any(words in details.lower() for words in _UNREACHABLE)
    if error.code() != grpc.StatusCode.UNAVAILABLE or is_unreachable:
        return None
    name = security.server_name or name or address.host
    # A server that is going down can look like a refusal, but not twice.
    return _probe(address, security, name) and _probe(address, security, name)


def _probe(address: Address, security: Security, name: str) -> str | None:
    context = security.client_context()
    context.set_alpn_protocols(["h2"])
    if not security.uses_tls:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with (
            socket.create_connection(address, _PROBE_SECONDS) as connection,
            context.wrap_socket(connection, server_hostname=name) as secured,
        ):
            if not security.uses_tls:
                return "it speaks TLS; give --tls-ca the authority that signed its certificate"
            if _is_accepted(secured):
                return None
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not trusted: {error.verify_message}"
    except OSError as error:
        is_plain = security.uses_tls and getattr(error, "reason", "") == "WRONG_VERSION_NUMBER"
        return "it doesn't speak TLS, and this client has --tls flags" if is_plain else None
    if security.certificate:
        return f"it doesn't trust this client's certificate, {security.certificate}"
    return "it needs a client certificate; give --tls-cert and --tls-key"


def _is_accepted(secured: ssl.SSLSocket) -> bool:
    """Whether the server accepted us. TLS 1.3 checks client certificates after the handshake."""
    try:
        return bool(secured.recv(1))
    except OSError as error:
        return isinstance(error, TimeoutError)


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
        lasted = self.seconds
        if lasted > self._warn_after:
            log.warning("still waiting for %s: %s", self._service, error.details())
            self._warn_after *= 4
        time.sleep(min(max(_SHORTEST_PAUSE_SECONDS, lasted / 100), _LONGEST_PAUSE_SECONDS))

    @property
    def is_over(self) -> bool:
        return self._since is None

    @property
    def seconds(self) -> float:
        """How long it has lasted so far."""
        return 0.0 if self._since is None else time.monotonic() - self._since

    def end(self) -> None:
        self._since = None
