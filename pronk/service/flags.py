"""The flags that more than one service has."""

from enum import StrEnum
from typing import Annotated

from typer import Option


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
