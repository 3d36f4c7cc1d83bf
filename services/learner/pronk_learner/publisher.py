"""Keeps the weight store current. Runs on the event loop."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import grpc
import safetensors.numpy
from torch import Tensor

from pronk.errors import RunError
from pronk.service.address import Address
from pronk.service.metrics import timed
from pronk.service.rpc import open_async_channel
from pronk.tensors import to_arrays
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk.wire.versions import split_blob
from pronk_learner import metrics
from pronk_learner.intake import Intake

if TYPE_CHECKING:
    from pronk.v1.weights_service_pb2_grpc import WeightsServiceAsyncStub

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_CALL_SECONDS = 60.0


class Publisher:
    """Sends the newest weights on offer, and skips those that were overtaken."""

    def __init__(self, store: Address, intake: Intake, pace_seconds: float) -> None:
        self._store = store
        self._intake = intake
        self._pace_seconds = pace_seconds
        self._offer: tuple[Version, Mapping[str, Tensor]] = Version(), {}
        self._offered = asyncio.Event()
        self._pieces: list[pb.Piece] = []
        self._packed = asyncio.Event()

    def offer(self, version: Version, weights: Mapping[str, Tensor]) -> None:
        self._offer = version, weights
        self._offered.set()

    async def pack_offers(self) -> None:
        """Serialises offers, no more often than the pace allows unless a grant is waiting."""
        while True:
            await self._offered.wait()
            self._offered.clear()
            version, weights = self._offer
            self._pieces = await asyncio.to_thread(_pack, version, weights)
            self._packed.set()
            # Actors can start their long polls while the pieces are on their way.
            self._intake.published(version.batches)
            await _wait(self._intake.weights_wanted, self._pace_seconds)

    async def keep_store_current(self) -> None:
        """Sends what is packed, and sends it again if the store turns out to have lost it."""
        await self._packed.wait()
        async with open_async_channel(self._store) as channel:
            stub, failures = WeightsServiceStub(channel), 0
            while True:
                try:
                    if self._packed.is_set() or await self._is_behind(stub):
                        self._packed.clear()
                        requests = (pb.PublishRequest(piece=piece) for piece in self._pieces)
                        await stub.Publish(requests, timeout=_CALL_SECONDS)
                        metrics.PUBLISHES.inc()
                    failures = 0
                except grpc.aio.AioRpcError as error:
                    if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                        raise RunError(
                            f"the weight store at {self._store} has weights from a newer learner "
                            "of this run"
                        ) from None
                    failures += 1
                    metrics.PUBLISH_FAILURES.inc()
                    if failures % 30 == 4:
                        log.warning("can't publish to %s: %s", self._store, error.details())
                await _wait(self._packed, _CHECK_SECONDS)

    async def _is_behind(self, stub: "WeightsServiceAsyncStub") -> bool:
        held = await stub.GetVersion(pb.GetVersionRequest(), timeout=_CALL_SECONDS)
        return held.version != self._pieces[0].version


def _pack(version: Version, weights: Mapping[str, Tensor]) -> list[pb.Piece]:
    with timed(metrics.PACKING_WEIGHTS):
        return split_blob(version, safetensors.numpy.save(to_arrays(weights)))


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
