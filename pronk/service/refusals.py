"""Distinguishes a call that failed on credentials from one whose server is unreachable."""

import socket
import ssl

import grpc

from pronk.service.address import Address
from pronk.service.security import Security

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
    if error.code() != grpc.StatusCode.UNAVAILABLE or any(
        w in details.lower() for w in _UNREACHABLE
    ):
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
