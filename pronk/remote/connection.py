"""A client's stream of `Play`, which is opened again whenever it breaks."""

import math
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TypeVar

import grpc

from pronk.data.nesting import Parts
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError, OutageError, RunFinished
from pronk.runtime.address import Address
from pronk.runtime.retrying import Outage
from pronk.runtime.rpc import open_channel, with_token
from pronk.runtime.security import Security
from pronk.v1 import policy_service_pb2 as pb
from pronk.v1.policy_service_pb2_grpc import PolicyServiceStub
from pronk.wire.play import PartsReader, decode_client_spaces

_Result = TypeVar("_Result")
_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
)


class Connection:
    """It raises `RunFinished` at the run's end, and OutageError after `patience_seconds`."""

    def __init__(
        self, address: Address, security: Security, patience_seconds: float = math.inf
    ) -> None:
        self._address = address
        self._security = security
        self._patience_seconds = patience_seconds
        self._outage = Outage("the policy", address, security)
        self._hello = pb.Hello()
        self._connect()

    def call(self, attempt: Callable[[PolicyServiceStub], _Result]) -> _Result:
        """Repeats a call while the server is away. A new channel may lead to another replica."""
        while True:
            try:
                result = attempt(self._stub)
            except grpc.RpcError as error:
                self.close()
                self._connect()
                self._wait_out(error)
            else:
                self._outage.end()
                return result

    def greet(self, hello: pb.Hello) -> EnvSpaces:
        """Opens the stream, and returns the spaces that the server expects."""
        self._hello = hello
        expected = self.call(self._open)
        if not hello.HasField("spaces"):  # An actor that replaces this one may not know them.
            self._hello.spaces.CopyFrom(expected)
        spaces = decode_client_spaces(expected)
        self._read_action = PartsReader(spaces.parts().actions)
        return spaces

    def exchange(self, request: pb.PlayRequest) -> dict[int, Parts]:
        """Sends steps, and returns the action of each environment that has asked for one."""

        def attempt(stub: PolicyServiceStub) -> pb.PlayResponse:
            if not self._responses:
                self._open(stub)
            return self._send(request)

        return {x.env: self._read_action(x.parts) for x in self.call(attempt).actions}

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()

    def _connect(self) -> None:
        self._channel = open_channel(self._address, self._security)
        self._stub = with_token(PolicyServiceStub(self._channel), self._security.token)
        self._requests: SimpleQueue[pb.PlayRequest | None] = SimpleQueue()
        self._responses: Iterator[pb.PlayResponse] | None = None

    def _open(self, stub: PolicyServiceStub) -> pb.ClientSpaces:
        self._responses = stub.Play(iter(self._requests.get, None))
        return self._send(pb.PlayRequest(hello=self._hello)).spaces

    def _send(self, request: pb.PlayRequest) -> pb.PlayResponse:
        assert self._responses
        self._requests.put(request)
        response = next(self._responses, None)
        if response is None:
            raise RunFinished(f"the run at {self._address} has finished")
        return response

    def _wait_out(self, error: grpc.RpcError) -> None:
        if error.code() in _REFUSALS:
            raise InputError(f"the policy at {self._address} refused: {error.details()}") from None
        self._outage.wait_out(error)
        if self._outage.seconds > self._patience_seconds:
            self._outage.end()
            raise OutageError(
                f"the policy at {self._address} has not answered for {self._patience_seconds:g} "
                f"seconds: {error.details()}"
            ) from None
