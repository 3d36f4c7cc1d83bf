"""The server's side of `Play`, which passes all waiting steps to a responder as one batch.

Everything here runs on one event loop, and so does the responder. Steps that arrive while it works
form the next batch, so batches grow with the load and a lone client never waits for others. A
stream has one request in service at a time, so none can crowd out the rest.
"""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from prometheus_client import Counter, Gauge

from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError, OutageError
from pronk.remote import SERVICE
from pronk.remote.moves import MOST_ENVS, Contract, Move, Responder, StreamState
from pronk.runtime.address import Address
from pronk.runtime.rpc import Listener, serving
from pronk.runtime.security import CLIENT_TOKEN_VARIABLE
from pronk.text import one_line
from pronk.v1 import policy_service_pb2 as pb
from pronk.v1 import policy_service_pb2_grpc as service
from pronk.wire.play import write_numbers

log = logging.getLogger(__name__)

MOST_MESSAGE_BYTES = 2**24
_MOST_STREAMS = 4096
_MOST_WARNINGS = 100

_STREAMS = Gauge("pronk_policy_streams", "Clients' streams that are open.")
_ACTIONS = Counter("pronk_policy_actions", "Actions sent to clients.")
_BATCHES = Counter("pronk_policy_batches", "Batches of steps that were answered together.")
_ABANDONED = Counter("pronk_policy_abandoned_episodes", "Episodes whose client left midway.")
_REFUSALS = Counter("pronk_policy_refusals", "Streams ended for a mistake or a limit.")

Context = grpc.aio.ServicerContext[Any, Any]


class _LimitError(InputError):
    """The server has no room for more."""


class PolicyServer(service.PolicyServiceServicer):
    """Takes clients' steps at any time, and answers them during `answer`."""

    def __init__(self) -> None:
        self.most_episodes = MOST_ENVS
        self.episodes = 0
        """How many are under way."""
        self._responder: Responder | None = None
        self._streams: dict[asyncio.Timeout, StreamState | None] = {}
        self._stream_numbers = itertools.count()
        self._waiting: dict[asyncio.Future[None], list[Move]] = {}
        self._turn: asyncio.Future[None] | None = None
        self._is_done: Callable[[], object] = bool
        self._lone_stream: int | None = None
        """The stream that had the last batch to itself, which is likely to be alone again."""
        self._causes_of_end: dict[asyncio.Timeout, str] = {}
        self._warnings = itertools.count()

    def admit(self, hello: pb.Hello) -> Contract:
        """Returns what a new client is held to. It raises OutageError if that isn't known yet."""
        raise NotImplementedError

    def listening(
        self, listener: Listener, *, shares_port: bool = False
    ) -> AbstractAsyncContextManager[Address]:
        options = {
            "grpc.max_receive_message_length": MOST_MESSAGE_BYTES,
            "grpc.so_reuseport": int(shares_port),
        }
        add = partial(service.add_PolicyServiceServicer_to_server, self)
        advice = f"set {CLIENT_TOKEN_VARIABLE} to the token for this server's clients"
        return serving(listener, SERVICE, add, options, advice)

    async def answer(
        self,
        responder: Responder,
        is_done: Callable[[], object] = bool,
        seconds: float | None = None,
    ) -> None:
        """Has the responder answer batches until `is_done`, or until `seconds` have passed."""
        if self._responder and self._responder is not responder:
            for state in filter(None, self._streams.values()):
                self._responder.abandon(state.known_episodes)
        self._responder = responder
        self._is_done = is_done
        self._turn = turn = asyncio.get_running_loop().create_future()
        self._answer_batch()
        try:
            await asyncio.wait([turn], timeout=seconds)
        finally:
            turn.cancel()
        if not turn.cancelled():
            turn.result()

    def end_streams(self, cause: Callable[[StreamState | None], str | None]) -> None:
        """Ends each stream that there is a cause for. An empty cause means that all is well."""
        for timeout, state in self._streams.items():
            if timeout not in self._causes_of_end and (text := cause(state)) is not None:
                self._causes_of_end[timeout] = text
                timeout.reschedule(0)

    @property
    def has_streams(self) -> bool:
        return bool(self._streams)

    async def Play(self, request_iterator: AsyncIterator[pb.PlayRequest], context: Context) -> None:  # type: ignore[override]
        try:
            await self._play_until_ended(request_iterator, context)
        except DecodeError:
            await self._refuse(context, InputError("a request is not a PlayRequest"))
        except InputError as error:
            await self._refuse(context, error)
        except OutageError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))

    async def _play_until_ended(
        self, requests: AsyncIterator[pb.PlayRequest], context: Context
    ) -> None:
        if len(self._streams) >= _MOST_STREAMS:
            raise _LimitError(f"this server takes {_MOST_STREAMS:,} streams at most")
        interruption = asyncio.timeout(None)
        self._streams[interruption] = None
        _STREAMS.inc()
        try:
            async with interruption:
                await self._play(requests, context, interruption)
        except TimeoutError:
            if cause := self._causes_of_end[interruption]:
                raise InputError(cause) from None
        finally:
            _STREAMS.dec()
            self._causes_of_end.pop(interruption, None)
            state = self._streams.pop(interruption)
            if state and self._responder:
                _ABANDONED.inc(len(state.episodes))
                self._responder.abandon(state.known_episodes)

    async def _play(
        self, requests: AsyncIterator[pb.PlayRequest], context: Context, key: asyncio.Timeout
    ) -> None:
        state = None
        counted = 0
        try:
            async for request in requests:
                response = pb.PlayResponse()
                if request.HasField("hello") != (state is None):
                    raise InputError("`hello` should be in the first request, and in no other")
                if not state:
                    contract = self.admit(request.hello)
                    number = next(self._stream_numbers)
                    state = self._streams[key] = StreamState(number, request.hello.agent, contract)
                    response.spaces.CopyFrom(contract.message)

                moves = state.read(request.steps)
                added = len(state.episodes) - counted
                if added > 0 and self.episodes + added > self.most_episodes:
                    raise _LimitError(f"this server takes {self.most_episodes:,} episodes at once")
                self.episodes += added
                counted += added

                if moves:
                    await self._wait_for_batch(moves)
                    _write_actions(moves, response)
                if state.closed and self._responder:  # A new episode may have replaced one.
                    self._responder.abandon(state.closed)
                await context.write(response)
        finally:
            self.episodes -= counted

    async def _wait_for_batch(self, moves: list[Move]) -> None:
        loop = asyncio.get_running_loop()
        answered = loop.create_future()
        is_first = not self._waiting
        self._waiting[answered] = moves
        if is_first and self._lone_stream == moves[0].episode.stream:
            self._answer_batch()
        elif is_first:  # Requests that have arrived together get a moment to join it.
            loop.call_soon(loop.call_soon, self._answer_batch)
        try:
            await answered
        finally:
            self._waiting.pop(answered, None)

    def _answer_batch(self) -> None:
        turn = self._turn
        if not (turn and self._responder) or turn.done():
            return
        if self._waiting and not self._is_done():
            waiting = {x: moves for x, moves in self._waiting.items() if not x.cancelled()}
            self._waiting = {}
            moves = [move for own in waiting.values() for move in own]
            self._lone_stream = moves[0].episode.stream if len(waiting) == 1 else None
            try:
                self._responder.respond(moves)
            except Exception as error:
                turn.set_exception(error)
                return
            _BATCHES.inc()
            _ACTIONS.inc(sum(move.action is not None for move in moves))
            for answered in waiting:
                answered.set_result(None)
        if self._is_done():
            turn.set_result(None)

    async def _refuse(self, context: Context, error: InputError) -> None:
        details = one_line(str(error)[:2000])
        _REFUSALS.inc()
        level = logging.WARNING if next(self._warnings) < _MOST_WARNINGS else logging.DEBUG
        log.log(level, "refused the client at %s: %s", context.peer(), details)
        if isinstance(error, _LimitError):
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, details)
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, details)


def mismatch(ours: EnvSpaces, theirs: EnvSpaces) -> str | None:
    """Returns the refusal of a client whose spaces are not the server's."""
    difference = spaces_difference(ours, theirs)
    return difference and f"this client's spaces are not the policy's: {difference}"


def _write_actions(moves: list[Move], response: pb.PlayResponse) -> None:
    for move in moves:
        if move.error:
            raise InputError(f"env {move.episode.env}: {move.error}")
        if move.action:
            write_numbers(response.actions.add(env=move.episode.env).parts, *move.action)
