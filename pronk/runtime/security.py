"""A program's credentials: its token and its TLS files."""

import os
import ssl
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from pronk.errors import InputError
from pronk.runtime.address import Address

TOKEN_VARIABLE = "PRONK_TOKEN"
CLIENT_TOKEN_VARIABLE = "PRONK_CLIENT_TOKEN"
"""Its token lets a client ask for actions, and nothing else."""


@dataclass(frozen=True)
class Security:
    """One program's credentials. A learner uses the same ones as a server and as a client."""

    token: str | None = field(default=None, repr=False)
    _: KW_ONLY
    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None
    """The CA certificates that must have signed a peer's. None means the system's."""
    server_name: str | None = None
    """What a server's certificate must name, if not the host that it is reached by."""
    mutual: bool = False
    """Whether a server asks its clients for certificates."""
    insecure: bool = False

    def __post_init__(self) -> None:
        for name in ("certificate", "key", "authority"):
            if file := getattr(self, name):
                object.__setattr__(self, name, Path(file))
        if bool(self.certificate) != bool(self.key):
            raise InputError("--tls-cert and --tls-key go together")
        if self.mutual and not (self.certificate and self.authority):
            raise InputError("--tls-mutual needs --tls-cert, --tls-key and --tls-ca")
        if self.uses_tls:
            self.client_context()  # gRPC would only fail later, and not say why.

    @property
    def uses_tls(self) -> bool:
        return bool(self.certificate or self.authority)

    def check_server(self, address: Address, variable: str = TOKEN_VARIABLE) -> None:
        """Raises if serving at `address` would let other machines call unauthenticated."""
        if self.authority and not self.certificate:
            raise InputError("a server with --tls-ca needs --tls-cert and --tls-key too")
        if not (self.token or self.mutual or self.insecure or address.is_loopback()):
            file = ", --token-file" if variable == TOKEN_VARIABLE else ""
            raise InputError(
                f"won't listen on {address}, beyond loopback, without authentication: "
                f"set {variable}{file} or --tls-mutual, or else pass --insecure"
            )

    def client_context(self) -> ssl.SSLContext:
        """Loads the TLS files with Python's `ssl`, which gives better errors than gRPC."""
        try:
            context = ssl.create_default_context(cafile=self.authority)
        except OSError as error:
            raise InputError(f"can't use --tls-ca {self.authority}: {_why(error)}") from None
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # gRPC doesn't verify strictly either.
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password=b"")
        except OSError as error:
            raise InputError(
                f"can't use --tls-cert {self.certificate} with --tls-key {self.key}: {_why(error)}"
            ) from None
        return context


def read_token(file: Path | None = None) -> str | None:
    """Returns the token in `file` or else in PRONK_TOKEN. `ps` would reveal it as an argument."""
    try:
        text = file.read_text("utf-8-sig", "replace") if file else os.environ.get(TOKEN_VARIABLE)
    except OSError as error:
        raise InputError(f"can't read the token in {file}: {error.strerror}") from None
    return _checked(text, str(file or TOKEN_VARIABLE))


def read_client_token() -> str | None:
    return _checked(os.environ.get(CLIENT_TOKEN_VARIABLE), CLIENT_TOKEN_VARIABLE)


def for_clients(security: Security) -> Security:
    """Returns the same credentials with a client's token, which is never that in PRONK_TOKEN."""
    from_file = None if security.token == read_token() else security.token
    return replace(security, token=read_client_token() or from_file)


def _checked(text: str | None, source: str) -> str | None:
    if text is None:
        return None
    token = text.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source} should hold a token: one line of ASCII text")
    return token


def _why(error: OSError) -> str:
    if not isinstance(error, ssl.SSLError):
        return str(error.strerror)
    if error.reason == "KEY_VALUES_MISMATCH":
        return "the key is not the certificate's"
    return "it should be in PEM format, and not encrypted"
