"""Sends the newest weights to every replica of the weight store. Runs on the event loop."""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import grpc
from torch import Tensor

from pronk.config.run import LearnerConfig
from pronk.data.tensors import Readback
from pronk.errors import RunError
from pronk.models.weights import to_arrays
from pronk.runtime.address import Address
from pronk.runtime.metrics import timed
from pronk.runtime.retrying import explain_refusal
from pronk.runtime.rpc import open_async_channel, with_token
from pronk.runtime.security import Security
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk_learner.ingest.intake import Intake
from pronk_learner.ingest.registry import Replica
from pronk_learner.outputs.packing import Packed, Packer
from pronk_learner.state import metrics

if TYPE_CHECKING:
    from pronk.v1.weights_service_pb2_grpc import WeightsServiceAsyncStub

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_RESOLVE_SECONDS = 1.0
_CALL_SECONDS = 60.0

Weights = Readback[Mapping[str, Tensor]]
"""Their copy from a GPU is queued right behind their update, and so waits for no later one."""


class Publisher:
    """Serialises the newest weights once, and sends them to each replica independently."""

    def __init__(
        self, stores: Sequence[Address], security: Security, intake: Intake, config: LearnerConfig
    ) -> None:
        self.may_be_infinite: Collection[str] = ()
        self._stores = stores
        self._security = security
        self._intake = intake
        self._config = config
        self._offer: tuple[Version, Weights] = Version(), Readback({})
        self._offered = asyncio.Event()
        self._packer = Packer(config.publish_precision)
        self._newest: Packed | None = None
        self._packed = asyncio.Event()  # Replaced each time it is set, so every sender sees it.

    def use_float32(self) -> None:
        """Rounds no later version. Any thread may call it."""
        self._packer = Packer("float32")

    def offer(self, version: Version, weights: Weights) -> None:
        """Queues weights for publishing, in place of any that haven't been serialised yet."""
        self._offer = version, weights
        self._offered.set()

    async def pack_offers(self) -> None:
        """Serialises offered weights, at most once every `learner.publish_every_seconds`.

        It doesn't wait for that interval while an actor is waiting for a grant.
        """
        while True:
            await self._offered.wait()
            self._offered.clear()
            version, weights = self._offer
            self._newest = await asyncio.to_thread(self._pack, version, weights)
            self._packed.set()
            self._packed = asyncio.Event()
            # Actors can start their long polls while the pieces are on their way.
            self._intake.published(version.batches, self._newest.small_blob)
            await _wait(self._intake.weights_wanted, self._config.publish_every_seconds)

    async def follow_replicas(self) -> None:
        """Runs a sender for each IP address that the stores' names resolve to.

        It resolves the names regularly, because gRPC would not notice a new replica.
        """
        senders: dict[Replica, asyncio.Task[None]] = {}
        try:
            while True:
                found = await asyncio.to_thread(_find_replicas, self._stores)
                for replica in found - senders.keys():
                    senders[replica] = asyncio.create_task(self._keep_current(replica))
                # A replica that still answers is kept, so that a DNS fault doesn't stop the run.
                for replica in senders.keys() - found - self._intake.replicas.current:
                    senders.pop(replica).cancel()
                await asyncio.sleep(_RESOLVE_SECONDS)
                for sender in filter(asyncio.Task.done, senders.values()):
                    sender.result()
        finally:
            for sender in senders.values():
                sender.cancel()
            await asyncio.gather(*senders.values(), return_exceptions=True)

    def _pack(self, version: Version, weights: Weights) -> Packed:
        with timed(metrics.PACKING_WEIGHTS):
            return self._packer.pack(version, to_arrays(weights.result(), self.may_be_infinite))

    async def _keep_current(self, replica: Replica) -> None:
        """Sends each new version to one replica, and retries after failures."""
        current, failures = self._intake.replicas.current, 0
        async with open_async_channel(replica.address, self._security, replica.name) as channel:
            sender = Sender(with_token(WeightsServiceStub(channel), self._security.token))
            while True:
                packed = self._packed
                try:
                    await sender.send(self._newest)
                    current.add(replica)
                    failures = 0
                except grpc.aio.AioRpcError as error:
                    current.discard(replica)
                    failures += 1
                    await self._note_failure(replica, error, failures)
                    await asyncio.sleep(_CHECK_SECONDS)
                else:
                    await _wait(packed, _CHECK_SECONDS)

    async def _note_failure(
        self, replica: Replica, error: grpc.aio.AioRpcError, failures: int
    ) -> None:
        """Counts a failed call and sometimes logs it. Raises if a newer learner has taken over.

        Even a refusal is retried, since the replica may be about to get the same new token.
        """
        store = f"the weight store at {replica.address}"
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
            raise RunError(f"{store} has weights from a newer learner of this run") from None
        metrics.PUBLISH_FAILURES.inc()
        if failures % 60 == 6:
            peer = replica.address, self._security, replica.name
            refusal = await asyncio.to_thread(explain_refusal, error, *peer)
            log.warning("can't publish to %s: %s", store, refusal or error.details())


class Sender:
    """Keeps one replica current, with differences where it can and otherwise with the blob."""

    def __init__(self, stub: "WeightsServiceAsyncStub") -> None:
        self._stub = stub
        self._sent: Version | None = None

    async def send(self, packed: Packed | None) -> None:
        """Sends a new version, or the same again if the replica has lost it or wants its blob."""
        if not packed or packed.version == self._sent:
            held = await self._stub.GetVersion(pb.GetVersionRequest(), timeout=_CALL_SECONDS)
            if not packed or (held.version == packed.version and not held.wants_blob):
                return
        if not await self._differences_suffice(packed):
            requests = (pb.PublishRequest(piece=piece) for piece in await packed.blob())
            await self._stub.Publish(requests, timeout=_CALL_SECONDS)
            self._sent = packed.version
        metrics.PUBLISHES.inc()

    async def _differences_suffice(self, packed: Packed) -> bool:
        """Sends the differences that the replica lacks. Returns False if it needs the blob."""
        if not self._sent:
            return False
        wants_blob = True
        for pieces in packed.differences_from(self._sent):
            self._sent = None  # If the call fails, the replica may hold any version.
            requests = (pb.PublishDifferenceRequest(piece=piece) for piece in pieces)
            response = await self._stub.PublishDifference(requests, timeout=_CALL_SECONDS)
            self._sent = pieces[0].version
            wants_blob = response.wants_blob
        return not wants_blob


def _find_replicas(stores: Sequence[Address]) -> set[Replica]:
    """Resolves the stores' names to replicas.

    A name that resolves to loopback here may not do so for the actors, so it is kept unresolved.
    """
    return {
        Replica(store if address.is_loopback() else address, store.host)
        for store in stores
        for address in store.resolve()
    }


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
