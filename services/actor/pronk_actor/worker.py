"""Keeps an actor's training episodes going from one chunk to the next."""

import math

from pronk.config.run import Config
from pronk.data.chunk import Chunk, Episodes
from pronk.data.nesting import Parts
from pronk.envs.games.seats import Games
from pronk.envs.making import AnyEnvs
from pronk.host.allocator import release_freed_memory
from pronk.v1.learner_service_pb2 import Grant
from pronk_actor.opponents import Opponents
from pronk_actor.players import PlayerSource
from pronk_actor.rollout import Rollout, Seeds
from pronk_actor.seat_rollout import SeatRollout


class Worker:
    """Collects chunks with the rollout that suits the environments."""

    def __init__(
        self, config: Config, envs: AnyEnvs, players: PlayerSource, first: Parts, seeds: Seeds
    ) -> None:
        """`first` has the observations from the reset of `envs` with `seeds.envs`."""
        self._config = config
        self._envs = envs
        self._players = players
        self._first: Parts | None = first
        self._seeds = seeds
        self._rollout: Rollout | SeatRollout | None = None
        self._opponents = None
        if isinstance(envs, Games):
            self._opponents = Opponents(config, envs, players, seeds.actions)

    def restart(self, seeds: Seeds) -> None:
        """Begins new episodes in the next chunk, because the environments or the team changed."""
        self._seeds = seeds
        self._first = None
        self._rollout = None

    def collect(self, grant: Grant, most_seconds: float = math.inf) -> tuple[Chunk, Episodes]:
        """Returns the next chunk and its episodes. Call it once the team has weights."""
        if self._opponents:
            self._opponents.choose(grant.opponent)
        if not self._rollout:
            self._rollout = self._new_rollout()
            release_freed_memory()
        self._rollout.revise(grant.attributes_revision)
        return self._rollout.next_chunk(most_seconds)

    def _new_rollout(self) -> Rollout | SeatRollout:
        team = self._players.for_training()
        assert team
        first = self._first or self._envs.reset(self._seeds.envs)
        if isinstance(self._envs, Games):
            assert self._opponents
            return SeatRollout(self._config, self._envs, team, self._opponents, self._seeds)
        return Rollout(self._config, self._envs, team.players[0], first, self._seeds)
