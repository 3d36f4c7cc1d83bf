"""The `pronk-weights` program."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from pronk.runtime import flags
from pronk.runtime.flags import server_flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import ending_at_once, exit_for_signal, run_service, stop_signals
from pronk.runtime.security import Security

if TYPE_CHECKING:
    from pronk.runtime.rpc import Listener


@server_flags
def weights(
    security: Security,
    listen: flags.Listen = "50052",
    probes: flags.Probes = "",
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.INFO,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Holds a run's newest weights, and serves them to its actors."""
    from pronk.runtime.metrics import serve_metrics
    from pronk.runtime.rpc import Listener

    start_logging("pronk-weights", log_level, log_format)
    listener = Listener.parse(listen, security, probes)
    serve_metrics(metrics)
    with ending_at_once("pronk-weights"):
        exit_for_signal(asyncio.run(_serve(listener)))


async def _serve(listener: "Listener") -> int:
    """Runs until a signal comes, and returns its number."""
    from pronk.runtime.rpc import serving
    from pronk.v1.weights_service_pb2_grpc import add_WeightsServiceServicer_to_server
    from pronk_weights.store import WeightStore

    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    add_service = partial(add_WeightsServiceServicer_to_server, WeightStore())
    async with serving(listener, "pronk.v1.WeightsService", add_service):
        return await signals.get()


def main() -> None:
    run_service("pronk-weights", weights)
