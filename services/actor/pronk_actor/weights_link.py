"""The actor's side of protos/pronk/v1/weights_service.proto."""

import time
from collections.abc import Callable

import grpc

from pronk.runtime.address import Address
from pronk.runtime.retrying import Outage
from pronk.runtime.rpc import open_channel, with_token
from pronk.runtime.security import Security
from pronk.v1.learner_service_pb2 import Grant, Replica
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2 import PollRequest
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk.wire.differences import HeldWeights
from pronk.wire.versions import is_at_least, split_blob
from pronk_actor import metrics
from pronk_actor.learner_link import UnknownActorError

_POLL_SECONDS = 1.0


class WeightsLink:
    """Loads weights from the weight store into the network, when a grant needs newer ones."""

    def __init__(self, address: Address, security: Security, load: Callable[[bytes], None]) -> None:
        self._default = Replica(address=str(address), name=address.host)
        self._security = security
        self._load = load
        self._held = HeldWeights()
        self._connect(self._default)

    def fetch(self, grant: Grant) -> tuple[Version, float] | None:
        """Makes sure that the network's weights are at least as new as `grant.oldest`.

        Returns their version and the seconds spent, or None if new enough weights didn't arrive.
        """
        start = time.perf_counter()
        if grant.weights and not is_at_least(self._held.version, grant.oldest):
            self._load(self._held.update(split_blob(grant.oldest, grant.weights)))
        if not is_at_least(self._held.version, grant.oldest):
            replica = grant.replica if grant.HasField("replica") else self._default
            if replica != self._replica:
                self.close()
                self._connect(replica)
            self._poll(grant.oldest)
        metrics.FETCHING_WEIGHTS.inc(seconds := time.perf_counter() - start)
        version = self._held.version
        return (version, seconds) if is_at_least(version, grant.oldest) else None

    def forget(self) -> None:
        """Makes the next `fetch` load weights, because the network has been given other ones."""
        self._held = HeldWeights()

    def close(self) -> None:
        self._channel.close()

    def _connect(self, replica: Replica) -> None:
        peer = Address.parse(replica.address), self._security, replica.name
        self._replica = replica
        self._channel = open_channel(*peer)
        self._stub = with_token(WeightsServiceStub(self._channel), self._security.token)
        self._outage = Outage("the weight store", *peer)

    def _poll(self, oldest: Version) -> None:
        request = PollRequest(oldest=oldest, wait_seconds=_POLL_SECONDS, held=self._held.version)
        try:
            pieces = [response.piece for response in self._stub.Poll(request)]
        except grpc.RpcError as error:
            self._outage.wait_out(error)
            return
        self._outage.end()
        if pieces:
            if pieces[0].version.incarnation != oldest.incarnation:
                raise UnknownActorError
            self._load(self._held.update(pieces))


class GrantedWeights:
    """Takes the place of `WeightsLink` in a reproducible run, whose grants carry the weights."""

    def __init__(self, load: Callable[[bytes], None]) -> None:
        self._load = load
        self._version: Version | None = None

    def fetch(self, grant: Grant) -> tuple[Version, float] | None:
        start = time.perf_counter()
        if grant.weights:
            self._load(grant.weights)
            self._version = Version()
            self._version.CopyFrom(grant.oldest)
        metrics.FETCHING_WEIGHTS.inc(seconds := time.perf_counter() - start)
        return (grant.oldest, seconds) if self._version == grant.oldest else None

    def forget(self) -> None:
        self._version = None

    def close(self) -> None:
        pass
