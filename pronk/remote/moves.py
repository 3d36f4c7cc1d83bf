"""Turns one stream's requests into moves, and keeps track of its episodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pronk.acting.player import MaskCheck, NoLegalActionError
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, EnvSpaces
from pronk.errors import InputError
from pronk.v1 import policy_service_pb2 as pb
from pronk.wire.play import LARGEST, PartsReader, encode_client_spaces

MOST_ENVS = 4096
_MOST_STEPS_IN_A_REQUEST = 4 * MOST_ENVS
_MOST_INFO_KEYS = 256
_ASKING = frozenset([pb.STEP_KIND_FIRST, pb.STEP_KIND_NEXT, pb.STEP_KIND_LIFE_LOST])
_KINDS = _ASKING | {pb.STEP_KIND_TERMINATED, pb.STEP_KIND_TRUNCATED, pb.STEP_KIND_REWARD}


@dataclass(eq=False, slots=True)
class RemoteEpisode:
    stream: int
    env: int
    agent: str
    total_reward: float = 0.0
    length: int = 0
    late_reward: float = 0.0
    """What has come since the latest move."""


@dataclass(slots=True)
class Move:
    """A step that asks for an action, or that ends an episode."""

    episode: RemoteEpisode
    kind: pb.StepKind.ValueType
    observation: Parts
    """It is empty after a termination."""
    reward: float
    info: Mapping[str, float]
    asks: bool
    action: tuple[Parts, int] | None = None
    """The responder's answer: a batch of actions, and this move's row in it."""
    error: str = ""
    """The responder's reason to end the stream instead."""


class Responder(Protocol):
    """Answers moves. An episode may first reach it in the middle."""

    def respond(self, moves: Sequence[Move]) -> None:
        """Sets the `action` or the `error` of each move that asks. No episode has two moves."""

    def abandon(self, episodes: Iterable[RemoteEpisode]) -> None:
        """Gives up episodes that will get no more moves. Some may be unknown to it."""


class Contract:
    """The spaces that a server expects of a client."""

    def __init__(self, spaces: EnvSpaces) -> None:
        self.spaces = spaces
        self.message = encode_client_spaces(spaces)
        parts = spaces.parts()
        self._read = PartsReader(parts.observations)
        self._check_mask = MaskCheck(parts)

    def observation(self, step: pb.Step) -> Parts:
        parts = self._read(step.observation)
        if MASK in parts and step.kind in _ASKING:
            try:
                self._check_mask(parts[MASK][None], None)
            except NoLegalActionError as error:
                raise InputError(str(error)) from None
        return parts


class StreamState:
    """One client's episodes. After an InputError, only `known_episodes` may be used."""

    def __init__(self, number: int, agent: str, contract: Contract) -> None:
        self.contract = contract
        self.episodes: dict[int, RemoteEpisode] = {}
        """Those under way, by their environments."""
        self.closed: list[RemoteEpisode] = []
        """Those that the latest request has ended or replaced."""
        self._number = number
        self._agent = agent
        self._used_envs: set[int] = set()

    @property
    def known_episodes(self) -> list[RemoteEpisode]:
        return [*self.closed, *self.episodes.values()]

    def read(self, steps: Sequence[pb.Step]) -> list[Move]:
        if len(steps) > _MOST_STEPS_IN_A_REQUEST:
            raise InputError(f"a request may have {_MOST_STEPS_IN_A_REQUEST:,} steps at most")
        self.closed = []
        moves = []
        asking: set[int] = set()
        for step in steps:
            env = step.env
            try:
                if env in asking:
                    raise InputError("it has another step before its action has come")
                move = self._move(step)
            except InputError as error:
                raise InputError(f"env {env}: {error}") from None
            if move:
                moves.append(move)
                if move.asks:
                    asking.add(env)
        return moves

    def _move(self, step: pb.Step) -> Move | None:
        kind = step.kind
        _check_numbers(step)
        episode = self._episode_of(step)
        if not episode:  # It was under way on an earlier stream.
            return None
        episode.late_reward += step.reward
        if not abs(episode.late_reward) <= LARGEST:
            raise InputError(f"the reward is {episode.late_reward}; it may be {LARGEST:g} in size")
        if kind == pb.STEP_KIND_REWARD:
            return None

        observation = {} if kind == pb.STEP_KIND_TERMINATED else self.contract.observation(step)
        move = Move(episode, kind, observation, episode.late_reward, step.info, kind in _ASKING)
        episode.late_reward = 0.0
        episode.total_reward += move.reward
        episode.length += kind != pb.STEP_KIND_FIRST
        if not move.asks:
            self.closed.append(self.episodes.pop(step.env))
        return move

    def _episode_of(self, step: pb.Step) -> RemoteEpisode | None:
        env = step.env
        episode = self.episodes.get(env)
        if step.kind == pb.STEP_KIND_FIRST:
            if episode:
                self.closed.append(episode)
        elif episode:
            return episode
        elif env in self._used_envs:
            raise InputError("its episode has ended, so its next step should be STEP_KIND_FIRST")
        elif step.kind not in _ASKING:
            return None
        self._used_envs.add(env)
        episode = self.episodes[env] = RemoteEpisode(self._number, env, self._agent)
        return episode


def _check_numbers(step: pb.Step) -> None:
    if step.kind not in _KINDS:
        raise InputError("its step should have a `kind`, such as STEP_KIND_FIRST")
    if step.env >= MOST_ENVS:
        raise InputError(f"environments are numbered from 0 to {MOST_ENVS - 1:,}")
    if step.kind == pb.STEP_KIND_FIRST and step.reward:
        raise InputError("an episode's first step follows no action, so it can have no reward")
    if info := step.info:
        if len(info) > _MOST_INFO_KEYS:
            raise InputError(f"`info` may have {_MOST_INFO_KEYS} keys at most")
        for key, value in info.items():
            if not abs(value) <= LARGEST:
                raise InputError(f"info[{key!r}] is {value}; it may be {LARGEST:g} in size")
