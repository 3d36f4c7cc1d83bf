"""`pronk.connect`: the Python client of a run with `env.id=remote`, or of `pronk serve`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, Self, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.spaces import Space

from pronk.data.nesting import ObservationReader, flat_mask, unbatcher, with_info_mask
from pronk.data.spaces import MASK, EnvSpaces
from pronk.data.values import as_rewards
from pronk.errors import InputError, RunFinished
from pronk.remote import DEFAULT_PORT
from pronk.remote.connection import Connection
from pronk.runtime.address import Address
from pronk.runtime.security import Security, read_client_token
from pronk.v1 import policy_service_pb2 as pb
from pronk.wire.play import LARGEST, encode_client_spaces, write_raw

Info = Mapping[str, Any] | None


def connect(
    address: str | int = DEFAULT_PORT,
    observation_space: Space[Any] | None = None,
    action_space: Space[Any] | None = None,
    *,
    max_episode_steps: int = 0,
    agent: str = "",
    security: Security | None = None,
    patience_seconds: float = 120.0,
) -> "Client":
    """Returns a client of the policy at `HOST:PORT`, or at a port on this machine.

    Args:
        address: where `pronk train remote` or `pronk serve` listens.
        observation_space: with `action_space`, needed only by a new run's first client, unless that
            calls `play`.
        action_space: the space of one action.
        max_episode_steps: the time limit of an episode, to which a new run fits its discount.
        agent: for a saved run with several agents, the one to play.
        security: the token and TLS files; by default, the token in `PRONK_CLIENT_TOKEN`.
        patience_seconds: how long to wait for a server that is away.
    """
    if (observation_space is None) != (action_space is None):
        raise InputError("give both observation_space and action_space, or neither")
    spaces = None
    if observation_space is not None and action_space is not None:
        spaces = EnvSpaces(observation_space, action_space)
    security = security or Security(read_client_token())
    connection = Connection(Address.parse(str(address)), security, patience_seconds)
    return Client(connection, spaces, pb.Hello(max_episode_steps=max_episode_steps, agent=agent))


class Client:
    """Asks for actions. `begin` and `step` take what Gymnasium's `reset` and `step` return.

    It connects at its first call, and again if the server is replaced. `env` tells several
    environments apart. A client is for one thread.

    Raises:
        RunFinished: the run that it trains has reached its stop.
        InputError: the server has refused a step, or the spaces.
        RunError: the server has been away for too long.
    """

    def __init__(self, connection: Connection, spaces: EnvSpaces | None, hello: pb.Hello) -> None:
        self._connection = connection
        self._spaces = spaces
        self._hello = hello
        self._reader: ObservationReader | None = None

    def begin(self, observation: Any, info: Info = None, *, env: int = 0) -> Any:
        """Begins an episode, and returns its first action."""
        return self._send(env, pb.STEP_KIND_FIRST, observation, 0.0, info)

    def step(
        self,
        observation: Any,
        reward: SupportsFloat = 0.0,
        terminated: bool = False,
        truncated: bool = False,
        info: Info = None,
        *,
        env: int = 0,
    ) -> Any:
        """Returns the next action, or None if the episode has ended."""
        kind = pb.STEP_KIND_NEXT
        if terminated or truncated:
            kind = pb.STEP_KIND_TERMINATED if terminated else pb.STEP_KIND_TRUNCATED
        return self._send(env, kind, observation, reward, info)

    def reward(self, reward: SupportsFloat, *, env: int = 0) -> None:
        """Adds a reward that has come between two steps. It counts for the latest action."""
        self._send(env, pb.STEP_KIND_REWARD, None, reward, None)

    def play(
        self, env: gymnasium.Env[Any, Any], episodes: int | None = None, seed: int | None = None
    ) -> list[float]:
        """Plays a Gymnasium environment until the run finishes, and returns the returns."""
        self._spaces = self._spaces or EnvSpaces(env.observation_space, env.action_space)
        if spec := env.spec:
            limit = self._hello.max_episode_steps or spec.max_episode_steps or 0
            self._hello.max_episode_steps = limit
        returns: list[float] = []
        with suppress(RunFinished):
            while len(returns) < (math.inf if episodes is None else episodes):
                action = self.begin(*env.reset(seed=None if returns else seed))
                total = 0.0
                while action is not None:
                    result = env.step(action)
                    action = self.step(*result)
                    total += as_rewards(result[1], 1).item()
                returns.append(total)
        return returns

    def close(self) -> None:
        """Leaves. Any episode that is under way counts as truncated."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(
        self, env: int, kind: pb.StepKind.ValueType, observation: Any, reward: Any, info: Info
    ) -> Any:
        info = info or {}
        reader = self._reader or self._greet(info)
        request = pb.PlayRequest()
        step = request.steps.add(env=env, kind=kind, reward=as_rewards(reward, 1).item())
        if kind not in (pb.STEP_KIND_TERMINATED, pb.STEP_KIND_REWARD):
            reader.write(self._parts, 0, observation, info)
            write_raw(step.observation, self._parts, 0)
        for key, value in info.items():
            if isinstance(value, Real | np.bool_) and abs(float(value)) <= LARGEST:
                step.info[str(key)] = float(value)
        action = self._connection.exchange(request).get(env)
        if action is None:
            return None
        return self._unbatch({name: x[None] for name, x in action.items()})[0]

    def _greet(self, info: Mapping[str, Any]) -> ObservationReader:
        """It waits for the first step, since only that shows whether `info` has an action mask."""
        if own := self._spaces:
            if info.get(MASK) is not None:
                own = with_info_mask(own, len(flat_mask(info[MASK])))
            self._hello.spaces.CopyFrom(encode_client_spaces(own))
        spaces = self._connection.greet(self._hello)
        self._reader = ObservationReader(spaces)
        self._parts = self._reader.zeros(1)
        self._unbatch = unbatcher(own.action if own else spaces.action)
        return self._reader
