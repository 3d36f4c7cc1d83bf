"""Gives an actor its players: the learner's graphs where there are any, and otherwise torch."""

import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pronk.acting.evaluation import OpponentTeams
from pronk.acting.graph_player import GraphPlayer
from pronk.acting.player import reason_for_torch
from pronk.config.run import Config
from pronk.config.self_play import is_scripted
from pronk.connectors.outputs import model_spaces
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from pronk.v1.learner_service_pb2 import GetGraphsResponse
from pronk_actor.learner_link import LearnerLink
from pronk_actor.team import ActorTeam

log = logging.getLogger(__name__)

_HOW_TO_GET_TORCH = "install torch, or use the pronk-actor image"


class PlayerSource:
    """Makes teams of players. A method returns None if the learner didn't answer.

    It knows the model's `spaces` at once, but the learner has graphs only once it gives grants.
    """

    def __init__(
        self, config: Config, spaces: EnvSpaces, learner: LearnerLink, threads: int
    ) -> None:
        self._config = config
        self._env_spaces = spaces
        self._learner = learner
        self._threads = threads
        self._reason_for_torch = reason_for_torch(config)
        self._takes_single_steps = bool(spaces.agents) or config.has_clients
        self._answers: dict[bool, GetGraphsResponse] = {}
        self._training: ActorTeam | None = None
        self._is_in_float32 = False
        # A user's connectors give their spaces only once they are built.
        team = self.for_training() if self._reason_for_torch else None
        self.spaces = team.spaces if team else model_spaces(config.connectors, spaces)

    def for_training(self) -> ActorTeam | None:
        """Returns the team that collects chunks, which is always the same one."""
        if not self._training:
            self._training = self._new_team(evaluates=False)
            if self._reason_for_torch:
                log.info("using torch for %s", self._reason_for_torch)
        return self._training

    def use_float32(self) -> bool:
        """Drops the training team unless it is in float32 already, and returns whether it did."""
        if self._is_in_float32:
            return False
        self._is_in_float32 = True
        actors = self._config.actors.model_copy(update={"precision": "float32"})
        self._config = self._config.model_copy(update={"actors": actors})
        self._answers.clear()
        self._training = None
        return True

    def load(self, weights: bytes) -> None:
        """Loads weights into the team that `for_training` has returned."""
        assert self._training
        self._training.load(weights)

    def for_evaluation(self) -> ActorTeam | None:
        """Returns a new team with no weights yet. Games and clients have teams of one size."""
        return self._new_team(evaluates=not self._takes_single_steps)

    def opponent(self, name: str) -> ActorTeam | None:
        """Returns a new team with the weights of a self-play opponent."""
        weights = self._learner.opponent_weights(name)
        if weights is None:
            return None
        team = self.for_evaluation()
        if team:
            team.load(weights)
        return team

    def fixed_opponents(self) -> OpponentTeams | None:
        """Returns the opponents that an evaluation has, which is none without self-play."""
        rules = self._config.self_play
        names = rules.opponents if rules.enabled else ()
        teams = {name: self.opponent(name) for name in names if not is_scripted(name)}
        return {name: teams.get(name) for name in names} if all(teams.values()) else None

    def _new_team(self, *, evaluates: bool) -> ActorTeam | None:
        config = self._config
        seats = config.evaluation_envs() if evaluates else config.inference_rows
        if self._reason_for_torch:
            return self._in_torch(seats, evaluates=evaluates)
        answer = self._answers.get(evaluates) or self._learner.graphs(for_evaluation=evaluates)
        if answer is None:
            return None
        self._answers[evaluates] = answer
        graphs = [answer.graphs] if answer.HasField("graphs") else list(answer.by_policy)
        if not graphs:
            self._reason_for_torch = f"a policy that the learner has no graphs of ({answer.reason})"
            return self._in_torch(seats, evaluates=evaluates)
        players = [
            GraphPlayer(own, spaces, seats, self._threads)
            for own, spaces in zip(graphs, self.spaces.each_policy().values(), strict=True)
        ]
        return ActorTeam(players, self._env_spaces, seats)

    def _in_torch(self, seats: int, *, evaluates: bool) -> ActorTeam:
        if not importlib.util.find_spec("torch"):
            raise InputError(
                f"this actor needs torch for {self._reason_for_torch}; {_HOW_TO_GET_TORCH}"
            )
        from pronk.acting.torch_player import actors_player

        # Like an evaluation, games and clients are played a step at a time and in full precision.
        evaluates = evaluates or self._takes_single_steps
        players = [
            actors_player(self._config, own, evaluates=evaluates)
            for own in self._env_spaces.each_policy()
        ]
        return ActorTeam(players, self._env_spaces, seats)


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
