"""`pronk serve`: answers clients with a saved policy."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NoReturn

import grpc
import numpy as np
from prometheus_client import Gauge

from pronk.acting.inference import Given, State
from pronk.data.spaces import EnvSpaces, without_parts
from pronk.errors import InputError, PronkError
from pronk.policy import Policy
from pronk.remote.moves import Contract, Move, RemoteEpisode
from pronk.remote.server import Context, PolicyServer, mismatch
from pronk.runs.checkpoints import Checkpoints
from pronk.runtime.rpc import Listener
from pronk.v1 import policy_service_pb2 as pb
from pronk.wire.play import decode_client_spaces

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 2.0
_ENV_STEPS = Gauge("pronk_policy_env_steps", "The steps that the served checkpoint was trained on.")


class SavedResponder:
    """Plays `policy`, which may be replaced. An episode keeps the policy that it began with."""

    def __init__(self, policy: Policy, *, deterministic: bool) -> None:
        self.policy = policy
        self._deterministic = deterministic
        self._episodes: dict[RemoteEpisode, tuple[Policy, State]] = {}

    def respond(self, moves: Sequence[Move]) -> None:
        groups: defaultdict[tuple[Policy, bool], list[Move]] = defaultdict(list)
        for move in moves:
            if not move.asks:
                continue
            known = self._episodes.get(move.episode)
            policy = known[0] if known else self.policy.for_agent(move.episode.agent or None)
            groups[policy, not (known and known[1])].append(move)
        for (policy, is_blank), group in groups.items():
            self._choose(policy, group, is_blank)

    def abandon(self, episodes: Iterable[RemoteEpisode]) -> None:
        for episode in episodes:
            self._episodes.pop(episode, None)

    def _choose(self, policy: Policy, moves: list[Move], is_blank: bool) -> None:
        """`is_blank` says that these episodes have nothing in memory."""
        names = moves[0].observation
        parts = {name: np.array([move.observation[name] for move in moves]) for name in names}
        given = Given(parts, None, None, {})
        if policy.inference.remembers:
            before = {} if is_blank else _joined([self._episodes[x.episode][1] for x in moves])
            rewards = np.array([move.reward for move in moves])
            given = Given(parts, np.full(len(moves), is_blank), rewards, before)
        try:
            actions, state = policy.inference.choose(given, deterministic=self._deterministic)
        except InputError as error:
            if len(moves) == 1:
                moves[0].error = str(error)
                return
            for move in moves:  # Only the client that is at fault may be refused.
                self._choose(policy, [move], is_blank)
            return
        for row, move in enumerate(moves):
            move.action = actions, row
            self._episodes[move.episode] = policy, _row_of(state, row)


def _joined(states: list[Any]) -> Any:
    first = states[0]
    if isinstance(first, dict):
        return {name: _joined([state[name] for state in states]) for name in first}
    if isinstance(first, np.ndarray):
        return np.concatenate(states)
    import torch  # The policy has loaded it already.

    return torch.cat(states)


def _row_of(state: Any, row: int) -> Any:
    """It copies, since a view would keep its whole batch in memory."""
    if isinstance(state, dict):
        return {name: _row_of(x, row) for name, x in state.items()}
    return state[[row]]


class SavedServer(PolicyServer):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy
        self._contract_of = cache(lambda own: Contract(_single(own.acting_spaces)))

    def admit(self, hello: pb.Hello) -> Contract:
        policy = self._policy.for_agent(hello.agent or None)
        contract = self._contract_of(policy)
        if hello.HasField("spaces"):
            theirs = decode_client_spaces(hello.spaces)
            unread = (
                policy.spaces.parts().observations.keys() - contract.spaces.parts().observations
            )
            unread &= theirs.parts().observations.keys()
            theirs = replace(theirs, observation=without_parts(theirs.observation, unread))
            # Only an actor needs to know that frames are stacked.
            if cause := mismatch(contract.spaces, replace(theirs, stacked=contract.spaces.stacked)):
                raise InputError(cause)
        return contract

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> NoReturn:
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "it serves a saved policy")

    async def GetEnvironment(self, request: pb.GetEnvironmentRequest, context: Context) -> NoReturn:
        details = "it serves a saved policy, so name an environment"
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, details)


def _single(spaces: EnvSpaces) -> EnvSpaces:
    return replace(spaces, agents={}, state_size=0, tasks=1)


async def serve(
    checkpoints: Checkpoints, which: str, listener: Listener, *, follows: bool, deterministic: bool
) -> None:
    """Serves until it is cancelled. If it `follows`, it loads each new `best` or `newest`."""
    if follows and which not in ("best", "newest"):
        raise InputError(f"--follow needs --checkpoint best or newest, not {which!r}")
    policy = await _wait_for_policy(checkpoints, which) if follows else _load(checkpoints, which)
    responder = SavedResponder(policy, deterministic=deterministic)
    server = SavedServer(responder.policy)
    async with server.listening(listener):
        jobs = [server.answer(responder)]
        if follows:
            jobs.append(_follow(checkpoints, which, responder))
        await asyncio.gather(*jobs)


def _load(checkpoints: Checkpoints, which: str) -> Policy:
    policy = Policy(checkpoints.load(which))
    policy.seed(secrets.randbits(63))  # A generator of its own is faster than the global one.
    log.info("serving checkpoint %s", policy.checkpoint)
    _ENV_STEPS.set(policy.env_steps)
    return policy


async def _wait_for_policy(checkpoints: Checkpoints, which: str) -> Policy:
    last_problem = ""
    while True:
        try:
            return _load(checkpoints, which)
        except PronkError as error:
            if str(error) != last_problem:
                log.warning("waiting for a checkpoint to serve: %s", error)
            last_problem = str(error)
        await asyncio.sleep(_FOLLOW_SECONDS)


async def _follow(checkpoints: Checkpoints, which: str, responder: SavedResponder) -> None:
    """Storage may fail, or a checkpoint may be pruned as it is read. The last policy then stays."""

    def wanted() -> str | None:
        if which == "newest":
            return max(checkpoints.names(), default=None)
        best = checkpoints.best()
        return best[0] if best else None

    seen: str | None = responder.policy.checkpoint
    last_problem = ""
    while True:
        await asyncio.sleep(_FOLLOW_SECONDS)
        try:
            if (name := await asyncio.to_thread(wanted)) not in (seen, None):
                policy = await asyncio.to_thread(_load, checkpoints, which)
                if mismatch(responder.policy.spaces, policy.spaces):
                    raise InputError("another run, with other spaces, has taken this one's place")
                responder.policy = policy
                seen = name
        except PronkError as error:
            if str(error) != last_problem:
                log.warning("still serving checkpoint %s: %s", responder.policy.checkpoint, error)
            last_problem = str(error)
