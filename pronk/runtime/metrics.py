"""Serving Prometheus metrics, and accounting for where time goes."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

import prometheus_client
from prometheus_client import Counter

from pronk.errors import InputError
from pronk.runtime.address import Address

log = logging.getLogger(__name__)


def serve_metrics(address: str) -> None:
    """Serves /metrics from a background thread, unless `address` is empty."""
    if not address:
        return
    host, port = parsed = Address.parse(address)
    if parsed.is_wildcard and socket.has_dualstack_ipv6():  # gRPC serves both families too.
        host = "::"
    prometheus_client.disable_created_metrics()
    try:
        server, _ = prometheus_client.start_http_server(port, host)
    except OSError as error:
        raise InputError(f"can't serve metrics on {parsed}: {error.strerror}") from None
    log.info("metrics on http://%s/metrics", parsed._replace(port=server.server_port))


@contextmanager
def timed(seconds: Counter) -> Iterator[None]:
    """Adds the time that the block takes to `seconds`."""
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds.inc(time.perf_counter() - start)
