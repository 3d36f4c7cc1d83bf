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
        help="Where to serve gRPC. A port alone is on loopback; port 0 takes any that is free.",
    ),
]
Probes = Annotated[
    str,
    Option(
        envvar="PRONK_PROBES",
        metavar="[HOST:]PORT",
        show_default=False,
        help="Where to serve gRPC health checks alone and in plaintext too, if anywhere.",
    ),
]
Metrics = Annotated[
    str,
    Option(
        envvar="PRONK_METRICS",
        metavar="[HOST:]PORT",
        show_default=False,
        help="Where to serve Prometheus metrics, if anywhere.",
    ),
]
Threads = Annotated[
    int | None,
    Option(
        envvar="PRONK_THREADS",
        min=1,
        show_default="the cores that it may use",
        help="Threads for computing.",
    ),
]
Verbosity = Annotated[
    LogLevel,
    Option(envvar="PRONK_LOG_LEVEL", case_sensitive=False, help="The least that is logged."),
]
Form = Annotated[
    LogFormat,
    Option(envvar="PRONK_LOG_FORMAT", case_sensitive=False, help="json has an object to a line."),
]
