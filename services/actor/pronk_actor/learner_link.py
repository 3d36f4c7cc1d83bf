"""The actor's side of protos/pronk/v1/learner_service.proto."""

import logging
import socket
import traceback
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

import grpc

from pronk.config.loading import parse_config
from pronk.config.run import Config
from pronk.errors import InputError, PronkError
from pronk.service.address import Address
from pronk.service.metrics import timed
from pronk.service.rpc import open_channel
from pronk.service.security import Security
from pronk.service.tokens import with_token
from pronk.spaces import Spaces
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.chunk_pb2 import Chunk
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.v1.version_pb2 import Version
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import encode_spaces
from pronk_actor import metrics
from pronk_actor.retrying import Outage

log = logging.getLogger(__name__)


class ForgottenError(Exception):
    """The learner doesn't know this actor's identity."""


class Registration(NamedTuple):
    config: Config
    identity: pb.Identity
    slot: int
    weights_address: Address


class LearnerLink:
    """One identity's connection. It outlasts broken streams, and loses no chunk to them."""

    def __init__(self, address: Address, security: Security) -> None:
        self._channel = open_channel(address, security)
        self._stub = with_token(LearnerServiceStub(self._channel), security.token)
        self._outage = Outage("the learner", address, security)
        self._requests: SimpleQueue[pb.StreamChunksRequest | None] = SimpleQueue()
        self._last_sent = pb.StreamChunksRequest()

    def register(self, slot: int | None) -> Registration:
        """Waits for the learner for as long as it takes."""
        request = pb.RegisterRequest(protocol_version=PROTOCOL_VERSION, slot=slot)
        while True:
            try:
                self._registering = self._stub.Register(request)  # Open for as long as it is kept.
                response = next(self._registering)
            except grpc.RpcError as error:
                self._outage.wait_out(error)
                continue
            identity = response.identity
            log.info("registered as actor %d.%d", identity.incarnation, identity.number)
            config = parse_config(response.config_json, "the learner's config")
            weights = Address.parse(response.weights_address)
            return Registration(config, identity, response.slot, weights)

    def grants(self, identity: pb.Identity, spaces: Spaces) -> Iterator[pb.Grant]:
        """Yields each grant, which `send` or `decline` answers, until the run has finished."""
        join = pb.Join(identity=identity, spaces=encode_spaces(spaces))
        while True:
            self._requests = SimpleQueue()
            self._requests.put(pb.StreamChunksRequest(join=join))
            responses = self._stub.StreamChunks(iter(self._requests.get, None))
            try:
                while (response := _next_response(responses)).HasField("grant"):
                    self._outage.end()
                    if response.grant.acknowledged < self._last_sent.chunk.sequence:
                        self._requests.put(self._last_sent)
                    else:
                        yield response.grant
                if response.HasField("finish"):
                    log.info("the run has reached stop.%s", response.finish.stopped_by)
                    return
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.NOT_FOUND:
                    raise ForgottenError from None
                metrics.RECONNECTS.inc(self._outage.is_over)
                self._outage.wait_out(error)
            finally:
                self._requests.put(None)

    def send(self, chunk: Chunk, version: Version, fetch_seconds: float) -> None:
        chunk.sequence = self._last_sent.chunk.sequence + 1
        chunk.version.CopyFrom(version)
        chunk.fetch_seconds = fetch_seconds
        self._last_sent = pb.StreamChunksRequest(chunk=chunk)
        self._requests.put(self._last_sent)
        metrics.SENT_BYTES.inc(self._last_sent.ByteSize())

    def decline(self) -> None:
        self._requests.put(pb.StreamChunksRequest(decline=pb.Decline()))

    def report(self, error: Exception) -> None:
        """Tells the learner why this actor is about to exit, if it is listening."""
        is_plain = isinstance(error, PronkError) and not error.__cause__
        cause = str(error) if isinstance(error, PronkError) else f"{type(error).__name__}: {error}"
        texts = cause, "" if is_plain else "".join(traceback.format_exception(error))
        cause, trace = (text.encode(errors="replace").decode() for text in texts)
        failure = pb.Failure(
            host=socket.gethostname(),
            cause=" ".join(cause.splitlines()),
            traceback=trace,
            is_bad_input=isinstance(error, InputError),
        )
        with suppress(grpc.RpcError):
            self._stub.ReportFailure(pb.ReportFailureRequest(failure=failure), timeout=2)

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()


def _next_response(responses: Iterator[pb.StreamChunksResponse]) -> pb.StreamChunksResponse:
    with timed(metrics.WAITING_FOR_CREDIT):
        return next(responses, pb.StreamChunksResponse())
