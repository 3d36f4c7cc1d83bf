"""The flags that more than one service has."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pronk.runtime.security import TOKEN_VARIABLE, Security, read_token


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


Listen = Annotated[
    str,
    Option(
        envvar="PRONK_LISTEN",
        metavar="[HOST:]PORT",
        help="The address to serve gRPC on. A port alone is on loopback; 0 picks a free port.",
    ),
]
Probes = Annotated[
    str,
    Option(
        envvar="PRONK_PROBES",
        metavar="[HOST:]PORT",
        show_default=False,
        help="An extra address that serves only gRPC health checks, without TLS. Off by default.",
    ),
]
Metrics = Annotated[
    str,
    Option(
        envvar="PRONK_METRICS",
        metavar="[HOST:]PORT",
        show_default=False,
        help="The address to serve Prometheus metrics on. Off by default.",
    ),
]
Threads = Annotated[
    int | None,
    Option(
        envvar="PRONK_THREADS",
        min=1,
        show_default="all usable CPUs",
        help="The number of compute threads.",
    ),
]
Verbosity = Annotated[
    LogLevel,
    Option(envvar="PRONK_LOG_LEVEL", case_sensitive=False, help="The lowest level to log."),
]
Form = Annotated[
    LogFormat,
    Option(envvar="PRONK_LOG_FORMAT", case_sensitive=False, help="Log as text or JSON lines."),
]

Command = Callable[..., None]

_flag = partial(Option, rich_help_panel="Security", show_default=False)
_file = partial(_flag, metavar="FILE", readable=False)


def _security(
    token_file: Annotated[
        Path | None,
        _file(
            envvar="PRONK_TOKEN_FILE",
            help="A file with the run's token. By default, the token is read from PRONK_TOKEN.",
        ),
    ] = None,
    tls_cert: Annotated[
        Path | None, _file(envvar="PRONK_TLS_CERT", help="This program's certificate, in PEM.")
    ] = None,
    tls_key: Annotated[
        Path | None, _file(envvar="PRONK_TLS_KEY", help="The certificate's private key.")
    ] = None,
    tls_ca: Annotated[
        Path | None,
        _file(
            envvar="PRONK_TLS_CA",
            help="The CA certificate that peers' certificates must be signed by, in PEM.",
        ),
    ] = None,
    tls_server_name: Annotated[
        str | None,
        _flag(
            envvar="PRONK_TLS_SERVER_NAME",
            metavar="NAME",
            help="The name to expect in a server's certificate, if it differs from the host.",
        ),
    ] = None,
    tls_mutual: Annotated[
        bool,
        _flag("--tls-mutual", envvar="PRONK_TLS_MUTUAL", help="Require client certificates."),
    ] = False,
    insecure: Annotated[
        bool,
        _flag(
            "--insecure",
            envvar="PRONK_INSECURE",
            help="Allow listening beyond loopback with no token or client certificates.",
        ),
    ] = False,
) -> Security:
    token = read_token(token_file)
    return Security(
        token,
        certificate=tls_cert,
        key=tls_key,
        authority=tls_ca,
        server_name=tls_server_name,
        mutual=tls_mutual,
        insecure=insecure,
    )


def as_variables(security: Security) -> dict[str, str]:
    """Returns the environment variables that give a child service the same credentials."""
    given = {
        TOKEN_VARIABLE: security.token,
        "PRONK_TLS_CERT": security.certificate,
        "PRONK_TLS_KEY": security.key,
        "PRONK_TLS_CA": security.authority,
        "PRONK_TLS_SERVER_NAME": security.server_name,
        "PRONK_TLS_MUTUAL": security.mutual,
        "PRONK_INSECURE": security.insecure,
    }
    return {name: str(value) for name, value in given.items() if value}


def _with_flags(command: Command, without: tuple[str, ...]) -> Command:
    """Replaces the command's parameter `security` by the flags that make it."""
    added = {n: p for n, p in inspect.signature(_security).parameters.items() if n not in without}
    own = {n: p for n, p in inspect.signature(command).parameters.items() if n != "security"}

    @wraps(command)
    def flagged(**given: Any) -> None:
        security = _security(**{name: given.pop(name) for name in added})
        command(**given, security=security)

    parameters = own | added
    flagged.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    flagged.__annotations__ = {name: p.annotation for name, p in parameters.items()}
    return flagged


server_flags = partial(_with_flags, without=())
client_flags = partial(_with_flags, without=("tls_mutual", "insecure"))
