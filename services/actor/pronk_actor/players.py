"""Gives an actor its players: the learner's graphs where there are any, and otherwise torch."""

import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pronk.acting.graph_player import GraphPlayer
from pronk.acting.player import Player, reason_for_torch
from pronk.acting.team import Team
from pronk.config.run import Config
from pronk.connectors.outputs import model_spaces
from pronk.data.spaces import EnvSpaces
from pronk.envs.games.seats import Games
from pronk.errors import InputError
from pronk.v1.learner_service_pb2 import GetGraphsResponse
from pronk_actor.learner_link import LearnerLink

log = logging.getLogger(__name__)

_HOW_TO_GET_TORCH = "install torch, or use the pronk-actor image"


class Players:
    """Knows the model's `spaces` at once. The learner has graphs only once it gives grants."""

    def __init__(
        self, config: Config, spaces: EnvSpaces, learner: LearnerLink, threads: int
    ) -> None:
        self._config, self._env_spaces = config, spaces
        self._learner, self._threads = learner, threads
        self._reason = reason_for_torch(config)
        # A user's connectors give their spaces only once they are built.
        self._training = self._torch_player(self._reason, evaluates=False) if self._reason else None
        self.spaces = (
            self._training.spaces if self._training else model_spaces(config.connectors, spaces)
        )

    def for_training(self) -> Player | None:
        """Returns the player that collects chunks, or None if the learner didn't answer."""
        envs = self._config.actors.envs_per_actor
        self._training = self._training or self._player(envs, evaluates=False)
        return self._training

    def load(self, weights: bytes) -> None:
        """Loads weights into the player that `for_training` has returned."""
        assert self._training
        self._training.load(weights)

    def for_evaluation(self) -> Player | None:
        """Returns a new player for an evaluation, or None if the learner didn't answer."""
        if self._reason:
            return self._torch_player(self._reason, evaluates=True)
        return self._player(self._config.evaluation_envs(), evaluates=True)

    def _player(self, envs: int, *, evaluates: bool) -> Player | None:
        if (answer := self._learner.graphs(for_evaluation=evaluates)) is None:
            return None
        if answer.HasField("graphs"):
            return GraphPlayer(answer.graphs, self.spaces, envs, self._threads)
        return self._torch_player(_no_graphs(answer), evaluates=evaluates)

    def _torch_player(self, reason: str, *, evaluates: bool) -> Player:
        if not evaluates:
            log.info("using torch for %s", reason)
        return _in_torch(reason, self._config, self._env_spaces, evaluates=evaluates)


class Teams:
    """Does for multi-agent games what `Players` does for single agents."""

    def __init__(self, config: Config, games: Games, learner: LearnerLink, threads: int) -> None:
        self._config, self._games, self._learner, self._threads = config, games, learner, threads
        self._reason, self._answer = reason_for_torch(config), GetGraphsResponse()
        self._training = self.new() if self._reason else None
        self.spaces = (
            self._training.spaces
            if self._training
            else model_spaces(config.connectors, games.spaces)
        )

    def for_training(self) -> Team | None:
        self._training = self._training or self.new()
        return self._training

    def load(self, weights: bytes) -> None:
        assert self._training
        self._training.load(weights)

    def new(self) -> Team | None:
        """Returns a team with no weights yet, or None if the learner didn't answer."""
        spaces, seats = self._games.spaces, self._games.seats
        if not (self._reason or self._answer.by_policy):
            if (answer := self._learner.graphs(for_evaluation=False)) is None:
                return None
            self._answer, self._reason = answer, None if answer.by_policy else _no_graphs(answer)
        if reason := self._reason:
            config, each = self._config, spaces.each_policy()
            return Team([_in_torch(reason, config, x, evaluates=True) for x in each], spaces, seats)
        pairs = zip(self._answer.by_policy, self.spaces.each_policy().values(), strict=True)
        return Team([GraphPlayer(*pair, seats, self._threads) for pair in pairs], spaces, seats)


def _no_graphs(answer: GetGraphsResponse) -> str:
    return f"a policy that the learner has no graphs of ({answer.reason})"


def _in_torch(reason: str, config: Config, spaces: EnvSpaces, *, evaluates: bool) -> Player:
    if not importlib.util.find_spec("torch"):
        raise InputError(f"this actor needs torch for {reason}; {_HOW_TO_GET_TORCH}")
    from pronk.acting.torch_player import actors_player

    return actors_player(config, spaces, evaluates=evaluates)


@contextmanager
def explaining_missing_torch() -> Iterator[None]:
    """Adds advice to the error of a user's module that can't import torch."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not (isinstance(cause, ModuleNotFoundError) and cause.name == "torch"):
            cause = cause.__cause__
        if cause is None:
            raise
        raise InputError(f"{error}; {_HOW_TO_GET_TORCH}") from cause
