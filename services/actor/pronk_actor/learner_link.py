"""The actor's side of protos/pronk/v1/learner_service.proto."""

import logging
import math
import socket
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import NamedTuple

import grpc

from pronk.config.loading import parse_config
from pronk.config.run import Config
from pronk.data.spaces import EnvSpaces, Spaces
from pronk.errors import InputError, RunError, describe, format_traceback
from pronk.runtime.address import Address
from pronk.runtime.metrics import timed
from pronk.runtime.retrying import Outage
from pronk.runtime.rpc import open_channel, with_token
from pronk.runtime.security import Security
from pronk.text import escaped, one_line
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.chunk_pb2 import Chunk
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.v1.version_pb2 import Version
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import decode_env_spaces, encode_spaces
from pronk_actor import metrics
from pronk_actor.timing import ChunkTimer

log = logging.getLogger(__name__)

_SECONDS_TO_AVOID_RANK = 60
_WORK = "grant", "check"


class UnknownActorError(Exception):
    """The learner doesn't know this actor, usually because it has restarted. Register again."""


class Registration(NamedTuple):
    """What the learner tells an actor when it registers."""

    config: Config
    identity: pb.Identity
    slot: int
    weights_address: Address
    slot_free_in_seconds: float
    spaces: EnvSpaces | None = None
    """Those that a run's clients must have, if the learner knows them."""


class _Connection(NamedTuple):
    channel: grpc.Channel
    stub: LearnerServiceStub
    outage: Outage


@dataclass
class _SentChunk:
    """A chunk that the learner has not acknowledged yet."""

    request: pb.StreamChunksRequest
    answer: int | None = None
    """Its number among the answers on this stream, from 1. None if it is due to be sent again."""


class LearnerLink:
    """The actor's connection to the learner, for the length of one registration.

    If the stream breaks, it reconnects and sends again any chunk that wasn't acknowledged. Chunks
    go to the rank that the learner assigns, and all other calls go to the leader.
    """

    def __init__(self, address: Address, security: Security) -> None:
        self._security, self._name = security, address.host
        self._leader = self._rank = self._connect("the learner", address)
        self._unconfirmed_rank, self._avoided_until = "", dict[str, float]()
        self._requests: SimpleQueue[pb.StreamChunksRequest | None] = SimpleQueue()
        self._unacknowledged: deque[_SentChunk] = deque()
        self._sequence = 0
        self._answers = 0
        self._timer = ChunkTimer()
        self.most_seconds_out_of_touch = math.inf
        """After this long with no stream, the registration is given up."""

    def register(self, slot: int | None, taken_slots: Iterable[int] = ()) -> Registration:
        """Registers with the learner, retrying until it answers. `slot` is the one to ask for."""
        request = pb.RegisterRequest(
            protocol_version=PROTOCOL_VERSION,
            slot=slot,
            host=socket.gethostname(),
            taken_slots=taken_slots,
        )
        while True:
            try:
                # The call stays open while we hold it, which tells the learner that we are alive.
                self._registering = self._leader.stub.Register(request)
                response = next(self._registering)
            except grpc.RpcError as error:
                self._leader.outage.wait_out(error)
                continue
            self._switch_rank(response.rank_address)
            identity = self._identity = response.identity
            log.info("registered as actor %d.%d", identity.incarnation, identity.number)
            config = parse_config(response.config_json, "the learner's config")
            weights = Address.parse(response.weights_address)
            spaces = decode_env_spaces(response.spaces) if response.HasField("spaces") else None
            return Registration(
                config, identity, response.slot, weights, response.slot_free_in_seconds, spaces
            )

    def grants(
        self, identity: pb.Identity, spaces: Spaces, attributes: Iterable[str]
    ) -> Iterator[pb.Grant | pb.Check]:
        """Yields grants and checks until the run ends. Answer grants with `send` or `decline`."""
        join = pb.Join(identity=identity, spaces=encode_spaces(spaces), attributes=attributes)
        while True:
            self._requests = SimpleQueue()
            self._requests.put(pb.StreamChunksRequest(join=join))
            self._answers = 0
            self._mark_all_as_due()
            responses = self._rank.stub.StreamChunks(iter(self._requests.get, None))
            try:
                while (response := self._next_response(responses)).WhichOneof("kind") in _WORK:
                    self._rank.outage.end()
                    self._leader.outage.end()
                    self._unconfirmed_rank = ""
                    if response.HasField("check"):
                        yield response.check
                    elif due := self._chunk_to_send_again(response.grant):
                        due.request.chunk.busy_seconds = 0
                        metrics.RESENT_CHUNKS.inc()
                        self._send(due)
                    else:
                        yield response.grant
                if response.HasField("finish"):
                    log.info("the run has reached stop.%s", response.finish.stopped_by)
                    return
                if response.HasField("move"):
                    self._switch_rank(response.move.rank_address)
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.NOT_FOUND:
                    raise UnknownActorError from None
                metrics.RECONNECTS.inc(self._rank.outage.is_over)
                self._rank.outage.wait_out(error)
                if self._leader.outage.seconds > self.most_seconds_out_of_touch:
                    raise UnknownActorError from None
                if self._unconfirmed_rank:
                    log.warning(
                        "can't reach the rank at %s, so using rank 0", self._unconfirmed_rank
                    )
                    self._avoided_until[self._unconfirmed_rank] = (
                        time.monotonic() + _SECONDS_TO_AVOID_RANK
                    )
                self._switch_rank("")
            finally:
                self._requests.put(None)

    def send(self, chunk: Chunk, version: Version, fetch_seconds: float) -> None:
        """Answers the current grant with a chunk that was collected with weights of `version`."""
        self._sequence += 1
        chunk.sequence = self._sequence
        chunk.version.CopyFrom(version)
        chunk.fetch_seconds = fetch_seconds
        self._timer.report(chunk)
        sent = _SentChunk(pb.StreamChunksRequest(chunk=chunk))
        self._unacknowledged.append(sent)
        self._send(sent)
        metrics.SENT_BYTES.inc(sent.request.ByteSize())

    def decline(self) -> None:
        """Gives the current grant back unused."""
        self._answers += 1
        self._requests.put(pb.StreamChunksRequest(decline=pb.Decline()))

    def graphs(self, *, for_evaluation: bool) -> pb.GetGraphsResponse | None:
        """Fetches the policy's graphs. Returns None if the call fails."""
        try:
            return self._leader.stub.GetGraphs(pb.GetGraphsRequest(for_evaluation=for_evaluation))
        except grpc.RpcError as error:
            self._leader.outage.wait_out(error)
            return None

    def candidate_weights(self, candidate: str) -> bytes | None:
        """Fetches the weights of the checkpoint to evaluate. Returns None if the call fails."""
        request = pb.GetCandidateRequest(identity=self._identity, candidate=candidate)
        with suppress(grpc.RpcError):
            return self._leader.stub.GetCandidate(request).weights
        return None

    def opponent_weights(self, name: str) -> bytes | None:
        """Fetches the weights of a self-play opponent. Returns None if the call fails."""
        with suppress(grpc.RpcError):
            return self._leader.stub.GetOpponent(pb.GetOpponentRequest(name=name)).weights
        return None

    def report_evaluation(
        self, candidate: str, returns: list[float], costs: list[float], cut_episodes: int = 0
    ) -> None:
        """Sends an evaluation's returns. If the call fails, later grants ask for them again."""
        if not all(map(math.isfinite, returns)):
            raise RunError("in evaluation, the environment gave a reward that is not finite")
        request = pb.ReportEvaluationRequest(
            identity=self._identity,
            candidate=candidate,
            returns=returns,
            costs=costs,
            cut_episodes=cut_episodes,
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
        self._switch_rank("")
        self._leader.channel.close()

    def _next_response(
        self, responses: Iterator[pb.StreamChunksResponse]
    ) -> pb.StreamChunksResponse:
        with timed(metrics.WAITING_FOR_CREDIT), self._timer.waiting_for_grant():
            return next(responses, pb.StreamChunksResponse())

    def _send(self, sent: _SentChunk) -> None:
        self._answers += 1
        sent.answer = self._answers
        self._requests.put(sent.request)

    def _chunk_to_send_again(self, grant: pb.Grant) -> _SentChunk | None:
        chunks = self._unacknowledged
        while chunks and chunks[0].request.chunk.sequence <= grant.acknowledged:
            chunks.popleft()
        if chunks and chunks[0].answer is not None and chunks[0].answer <= grant.answers:
            self._mark_all_as_due()  # The learner has refused it, and refuses all that follow.
        return next((sent for sent in chunks if sent.answer is None), None)

    def _mark_all_as_due(self) -> None:
        for sent in self._unacknowledged:
            sent.answer = None

    def _switch_rank(self, rank_address: str) -> None:
        """Streams to that rank from now on, or to the leader if the address is empty or avoided."""
        if self._rank is not self._leader:
            self._rank.channel.close()
        self._rank, self._unconfirmed_rank = self._leader, ""
        if rank_address and time.monotonic() > self._avoided_until.get(rank_address, 0):
            self._unconfirmed_rank = rank_address
            self._rank = self._connect("the learner's rank", Address.parse(rank_address))

    def _connect(self, service: str, address: Address) -> _Connection:
        peer = address, self._security, None if address.host == self._name else self._name
        channel = open_channel(*peer)
        stub = with_token(LearnerServiceStub(channel), self._security.token)
        return _Connection(channel, stub, Outage(service, *peer))
