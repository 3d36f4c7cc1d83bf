"""The actor's side of protos/pronk/v1/weights_service.proto."""

from collections.abc import Callable, Mapping

import grpc
import safetensors.numpy
from torch import Tensor

from pronk.service.address import Address
from pronk.service.rpc import open_channel
from pronk.tensors import assign
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2 import PollRequest
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk.wire.versions import is_at_least, join_blob
from pronk_actor.learner_link import ForgottenError
from pronk_actor.retrying import Outage

_POLL_SECONDS = 1.0


class WeightsLink:
    """Keeps a network's tensors as new as the grants demand, and fetches no more than that."""

    def __init__(self, address: Address, tensors: Mapping[str, Tensor]) -> None:
        self._channel = open_channel(address)
        self._stub = WeightsServiceStub(self._channel)
        self._outage = Outage(f"the weight store at {address}")
        self._tensors = tensors
        self._version = Version()

    def fetch(self, oldest: Version, while_: Callable[[], bool]) -> Version | None:
        """Returns the tensors' version once it is at least `oldest`, or None if `while_` fails."""
        while not is_at_least(self._version, oldest):
            if not while_():
                return None
            request = PollRequest(oldest=oldest, wait_seconds=_POLL_SECONDS)
            try:
                pieces = [response.piece for response in self._stub.Poll(request)]
            except grpc.RpcError as error:
                self._outage.wait_out(error)
                continue
            self._outage.end()
            if pieces:
                if pieces[0].version.incarnation != oldest.incarnation:
                    raise ForgottenError
                assign(self._tensors, safetensors.numpy.load(join_blob(pieces)))
                self._version.CopyFrom(pieces[0].version)
        return self._version

    def close(self) -> None:
        self._channel.close()
