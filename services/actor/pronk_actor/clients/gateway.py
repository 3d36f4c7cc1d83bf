"""The server through which clients reach an actor. It outlasts the actor's registrations."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any, TypeVar

import grpc

from pronk.config.run import Config
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError, OutageError
from pronk.recipes.facts import MOST_TRIAL_SECONDS
from pronk.remote import DEFAULT_PORT
from pronk.remote.moves import Contract, Responder, StreamState
from pronk.remote.server import Context, PolicyServer, mismatch
from pronk.runtime.rpc import Listener
from pronk.runtime.security import CLIENT_TOKEN_VARIABLE, Security, read_client_token
from pronk.v1 import policy_service_pb2 as pb
from pronk.wire.play import LARGEST, decode_client_spaces
from pronk_actor.clients.trial import ClientTrial

_Result = TypeVar("_Result")
_SECONDS_TO_HOLD_A_CALL = 1.0


class TrainingServer(PolicyServer):
    """Holds clients to the run's spaces, or until those are known, to the first client's."""

    def __init__(self) -> None:
        super().__init__()
        self.contract: Contract | None = None
        self.has_spaces = asyncio.Event()
        self.turn = asyncio.Lock()
        """Whoever calls `answer` holds it."""
        self._config: Config | None = None
        self._has_config = asyncio.Event()
        self._first_hello = pb.Hello()
        self._trial_json = ""

    def admit(self, hello: pb.Hello) -> Contract:
        if hello.agent:
            raise InputError("a run trains clients as single agents, so name no `agent`")
        if not abs(hello.goal) <= LARGEST:
            raise InputError(f"the goal is {hello.goal}; it may be {LARGEST:g} in size")
        if hello.HasField("spaces"):
            theirs = decode_client_spaces(hello.spaces)
            if not self.contract:
                self._first_hello = hello
                self._adopt(theirs)
            elif cause := mismatch(self.contract.spaces, theirs):
                raise InputError(cause)
        if not self.contract:
            raise OutageError("no client has given the spaces yet, so `hello` should have them")
        return self.contract

    def join(self, config: Config, spaces: EnvSpaces | None) -> None:
        """Takes what the learner has said. Clients that don't fit its `spaces` are sent away."""
        self._config = config
        self._has_config.set()
        if spaces is None:
            return
        self._adopt(spaces)

        def cause(state: StreamState | None) -> str | None:
            if not (state and self.contract):
                return None
            if state.contract.message != self.contract.message:
                return mismatch(spaces, state.contract.spaces) or "env.max_entities has changed"
            return None

        self.end_streams(cause)

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.DescribeResponse:
        await _wait_briefly(self.has_spaces, context, "no client has connected yet")
        assert self.contract
        async with self.turn:
            if request.with_trial and not (self._trial_json or self._config):
                trial = ClientTrial(self.contract.spaces)
                await self.answer(trial, trial.is_over, MOST_TRIAL_SECONDS)
                self._trial_json = json.dumps(asdict(trial.facts()))
        response = pb.DescribeResponse(hello=self._first_hello, trial_json=self._trial_json or "{}")
        response.hello.spaces.CopyFrom(self.contract.message)
        return response

    async def GetEnvironment(
        self, request: pb.GetEnvironmentRequest, context: Context
    ) -> pb.GetEnvironmentResponse:
        await _wait_briefly(self._has_config, context, "the run has not begun")
        assert self._config
        if not self._config.actors.clients:
            details = "its run has env.id=remote, so name an environment"
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, details)
        count = self._config.actors.envs_per_actor
        return pb.GetEnvironmentResponse(env_json=self._config.env.model_dump_json(), count=count)

    def _adopt(self, spaces: EnvSpaces) -> None:
        self.contract = Contract(spaces)
        self.has_spaces.set()


async def _wait_briefly(event: asyncio.Event, context: Context, details: str) -> None:
    try:
        await asyncio.wait_for(event.wait(), _SECONDS_TO_HOLD_A_CALL)
    except TimeoutError:
        await context.abort(grpc.StatusCode.UNAVAILABLE, details)


class Gateway:
    """Drives the server from the actor's main thread. The server has a thread of its own."""

    def __init__(self, server: TrainingServer, loop: asyncio.AbstractEventLoop) -> None:
        self.server = server
        self._loop = loop

    def run(self, coroutine: Coroutine[Any, Any, _Result]) -> _Result:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def call(self, function: Callable[[], _Result]) -> _Result:
        """Calls a function on the server's thread, as any that touches a responder must be."""

        async def call() -> _Result:
            return function()

        return self.run(call())

    def join(self, config: Config, spaces: EnvSpaces | None) -> EnvSpaces | None:
        """Returns the run's spaces. If the learner knows none, it waits a moment for a client."""

        async def join() -> EnvSpaces | None:
            self.server.join(config, spaces)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.server.has_spaces.wait(), _SECONDS_TO_HOLD_A_CALL)
            return self.server.contract.spaces if self.server.contract else None

        return self.run(join())

    def answer(self, responder: Responder, is_done: Callable[[], object], seconds: float) -> None:
        async def answer() -> None:
            async with self.server.turn:
                await self.server.answer(responder, is_done, seconds)

        self.run(answer())

    def finish(self) -> None:
        """Tells the clients that the run has finished."""
        self.call(lambda: self.server.end_streams(lambda _: ""))


@contextmanager
def opening_gateway(listen: str, security: Security, *, shares_port: bool) -> Iterator[Gateway]:
    """`security` is the actor's own. Clients have another token."""
    token = read_client_token()
    if token and token == security.token:
        raise InputError(f"{CLIENT_TOKEN_VARIABLE} is the run's token, which could steer the run")
    own = replace(security, token=token)
    listener = Listener.parse(listen or DEFAULT_PORT, own, "", CLIENT_TOKEN_VARIABLE)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="clients", daemon=True).start()
    gateway = Gateway(TrainingServer(), loop)
    stack = AsyncExitStack()
    gateway.run(
        stack.enter_async_context(gateway.server.listening(listener, shares_port=shares_port))
    )
    try:
        yield gateway
    finally:
        gateway.run(stack.aclose())
