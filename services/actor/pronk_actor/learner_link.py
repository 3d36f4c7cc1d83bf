"""The actor's side of protos/pronk/v1/learner_service.proto."""

import logging
import math
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

import grpc

from pronk.config.loading import parse_config
from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.errors import InputError, RunError, describe, format_traceback
from pronk.service.address import Address
from pronk.service.metrics import timed
from pronk.service.retrying import Outage
from pronk.service.rpc import open_channel
from pronk.service.security import Security
from pronk.service.tokens import with_token
from pronk.text import escaped, one_line
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.chunk_pb2 import Chunk
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.v1.version_pb2 import Version
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import encode_spaces
from pronk_actor import metrics

log = logging.getLogger(__name__)

_SECONDS_TO_SHUN = 60


class ForgottenError(Exception):
    """The learner doesn't know this actor's identity."""


class Registration(NamedTuple):
    config: Config
    identity: pb.Identity
    slot: int
    weights_address: Address


class _Connection(NamedTuple):
    channel: grpc.Channel
    stub: LearnerServiceStub
    outage: Outage


class LearnerLink:
    """One identity's connection. It outlasts broken streams, and loses no chunk to them."""

    def __init__(self, address: Address, security: Security) -> None:
        self._security, self._name = security, address.host
        self._leader = self._rank = self._connect("the learner", address)
        self._untried, self._shunned_until = "", dict[str, float]()
        self._requests: SimpleQueue[pb.StreamChunksRequest | None] = SimpleQueue()
        self._last_sent = pb.StreamChunksRequest()

    def register(self, slot: int | None) -> Registration:
        """Waits for the learner for as long as it takes."""
        request = pb.RegisterRequest(
            protocol_version=PROTOCOL_VERSION, slot=slot, host=socket.gethostname()
        )
        while True:
            try:
                self._registering = self._leader.stub.Register(request)  # Open while it is kept.
                response = next(self._registering)
            except grpc.RpcError as error:
                self._leader.outage.wait_out(error)
                continue
            self._move(response.rank_address)
            identity = self._identity = response.identity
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
            responses = self._rank.stub.StreamChunks(iter(self._requests.get, None))
            try:
                while (response := _next_response(responses)).HasField("grant"):
                    self._rank.outage.end()
                    self._untried = ""
                    if response.grant.acknowledged < self._last_sent.chunk.sequence:
                        self._requests.put(self._last_sent)
                    else:
                        yield response.grant
                if response.HasField("finish"):
                    log.info("the run has reached stop.%s", response.finish.stopped_by)
                    return
                if response.HasField("move"):
                    self._move(response.move.rank_address)
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.NOT_FOUND:
                    raise ForgottenError from None
                metrics.RECONNECTS.inc(self._rank.outage.is_over)
                self._rank.outage.wait_out(error)
                if self._untried:
                    log.warning("can't reach the rank at %s, so using rank 0", self._untried)
                    self._shunned_until[self._untried] = time.monotonic() + _SECONDS_TO_SHUN
                self._move("")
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

    def candidate_weights(self, candidate: str) -> bytes | None:
        """None if this try has failed."""
        request = pb.GetCandidateRequest(identity=self._identity, candidate=candidate)
        with suppress(grpc.RpcError):
            return self._leader.stub.GetCandidate(request).weights
        return None

    def report_evaluation(self, candidate: str, returns: list[float]) -> None:
        """It may fail, which the next grants show."""
        if not all(map(math.isfinite, returns)):
            raise RunError("in evaluation, the environment gave a reward that is not finite")
        request = pb.ReportEvaluationRequest(
            identity=self._identity, candidate=candidate, returns=returns
        )
        with suppress(grpc.RpcError):
            self._leader.stub.ReportEvaluation(request)

    def report(self, error: BaseException) -> None:
        """Tells the learner why this actor is about to exit, if it is listening."""
        failure = pb.Failure(
            host=socket.gethostname(),
            cause=one_line(describe(error)),
            traceback=escaped(format_traceback(error)),
            is_bad_input=isinstance(error, InputError),
        )
        with suppress(grpc.RpcError):
            self._leader.stub.ReportFailure(
                pb.ReportFailureRequest(failure=failure, identity=self._identity), timeout=2
            )

    def close(self) -> None:
        self._requests.put(None)
        self._move("")
        self._leader.channel.close()

    def _move(self, rank_address: str) -> None:
        if self._rank is not self._leader:
            self._rank.channel.close()
        self._rank, self._untried = self._leader, ""
        if rank_address and time.monotonic() > self._shunned_until.get(rank_address, 0):
            self._untried = rank_address
            self._rank = self._connect("the learner's rank", Address.parse(rank_address))

    def _connect(self, service: str, address: Address) -> _Connection:
        peer = address, self._security, None if address.host == self._name else self._name
        channel = open_channel(*peer)
        stub = with_token(LearnerServiceStub(channel), self._security.token)
        return _Connection(channel, stub, Outage(service, *peer))


def _next_response(responses: Iterator[pb.StreamChunksResponse]) -> pb.StreamChunksResponse:
    with timed(metrics.WAITING_FOR_CREDIT):
        return next(responses, pb.StreamChunksResponse())
