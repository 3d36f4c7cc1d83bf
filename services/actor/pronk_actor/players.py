"""Gives an actor its players: the learner's graphs where there are any, and otherwise torch."""

import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pronk.acting.graph_player import GraphPlayer
from pronk.acting.player import Player, reason_for_torch
from pronk.config.run import Config
from pronk.connectors.outputs import model_spaces
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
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
        reason = f"a policy that the learner has no graphs of ({answer.reason})"
        return self._torch_player(reason, evaluates=evaluates)

    def _torch_player(self, reason: str, *, evaluates: bool) -> Player:
        if not importlib.util.find_spec("torch"):
            raise InputError(f"this actor needs torch for {reason}; {_HOW_TO_GET_TORCH}")
        from pronk.acting.torch_player import actors_player

        if not evaluates:
            log.info("using torch for %s", reason)
        return actors_player(self._config, self._env_spaces, evaluates=evaluates)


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
