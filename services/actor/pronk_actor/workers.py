"""Makes an actor's rollouts and evaluations, for one agent or for several.

A method returns None if the learner didn't answer. The learner then asks again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pronk.acting.evaluation import Evaluation, episodes_per_env
from pronk.acting.game_evaluation import GameEvaluation
from pronk.acting.team import Team
from pronk.config.agent_checks import check_agents
from pronk.config.run import Config
from pronk.data.seeds import Purpose
from pronk.envs.games.seats import Games
from pronk.envs.interface import Envs
from pronk.envs.vector.tasks import task_of_each
from pronk.host.allocator import release_freed_memory
from pronk.v1.learner_service_pb2 import Grant
from pronk_actor.learner_link import LearnerLink
from pronk_actor.opponents import Opponents, fixed_opponents
from pronk_actor.players import Players, Teams
from pronk_actor.rollout import Rollout, Seeds
from pronk_actor.seat_rollout import SeatRollout

MakeEnvs = Callable[[int], Any]
"""Returns the evaluation's own environments, given their number."""


class SingleAgentWorker:
    """Works with environments that have one agent each."""

    def __init__(
        self, config: Config, envs: Envs, seeds: Seeds, learner: LearnerLink, threads: int
    ) -> None:
        self._config, self._envs, self._seeds = config, envs, seeds
        self._first = envs.reset(seeds.envs)
        self._rollout: Rollout | None = None
        self.players = Players(config, envs.spaces, learner, threads)

    def restart(self, seeds: Seeds) -> None:
        """Begins new episodes in the next chunk, because a check has used the environments."""
        self._seeds, self._first, self._rollout = seeds, {}, None

    def rollout(self, grant: Grant) -> Rollout:
        """Call it once the player has weights."""
        if not self._rollout:
            player = self.players.for_training()
            assert player
            first = self._first or self._envs.reset(self._seeds.envs)
            self._rollout = Rollout(self._config, self._envs, player, first, self._seeds)
            release_freed_memory()
        return self._rollout

    def check(self, weights: bytes, episodes: int, seed: int) -> Evaluation | None:
        """Begins episodes in the training environments, as many in each task."""
        if (player := self.players.for_training()) is None:
            return None
        player.load(weights)
        seats = self._config.actors.envs_per_actor
        sizes = np.bincount(task_of_each(self._envs.spaces.tasks, seats))
        each = episodes // len(sizes)
        counts = np.concatenate([each // size + (np.arange(size) < each % size) for size in sizes])
        return Evaluation(player, self._envs, counts, seed, **_rules(self._config))

    def evaluation(self, weights: bytes, make: MakeEnvs) -> Evaluation | None:
        if (player := self.players.for_evaluation()) is None:
            return None
        player.load(weights)
        config = self._config
        counts = episodes_per_env(config.evaluation.episodes, config)
        return Evaluation(player, make(len(counts)), counts, config.seed, **_rules(config))


class MultiAgentWorker:
    """Works with PettingZoo games. In self-play, it evaluates against the fixed opponents."""

    def __init__(
        self, config: Config, games: Games, seeds: Seeds, learner: LearnerLink, threads: int
    ) -> None:
        self._config, self._games, self._learner = config, games, learner
        games.reset(seeds.envs)
        self.players = Teams(config, games, learner, threads)
        self._opponents = Opponents(config, games, self.players, learner, seeds.actions)
        self._seeds, self._is_reset = seeds, True
        self._rollout: SeatRollout | None = None

    def restart(self, seeds: Seeds) -> None:
        self._seeds, self._is_reset, self._rollout = seeds, False, None

    def rollout(self, grant: Grant) -> SeatRollout:
        self._opponents.choose(grant.opponent)
        if not self._rollout:
            team, games = self.players.for_training(), self._games
            assert team
            if not self._is_reset:
                games.reset(self._seeds.envs)
            self._rollout = SeatRollout(self._config, games, team, self._opponents, self._seeds)
        return self._rollout

    def check(self, weights: bytes, episodes: int, seed: int) -> GameEvaluation | None:
        return self._begin(self.players.for_training(), weights, self._games, episodes, seed)

    def evaluation(self, weights: bytes, make: MakeEnvs) -> GameEvaluation | None:
        games, config = make(self._games.seats), self._config
        episodes = config.evaluation.episodes
        return self._begin(self.players.new(), weights, games, episodes, config.seed)

    def _begin(
        self, team: Team | None, weights: bytes, games: Games, episodes: int, seed: int
    ) -> GameEvaluation | None:
        config = self._config
        if not team or (opponents := fixed_opponents(config, self.players, self._learner)) is None:
            return None
        team.load(weights)
        return GameEvaluation(config, team, games, episodes, seed, opponents, **_rules(config))


Worker = SingleAgentWorker | MultiAgentWorker


def make_worker(
    config: Config, envs: Envs | Games, seeds: Seeds, learner: LearnerLink, threads: int
) -> Worker:
    check_agents(config, envs.spaces)
    if isinstance(envs, Games):
        return MultiAgentWorker(config, envs, seeds, learner, threads)
    return SingleAgentWorker(config, envs, seeds, learner, threads)


def _rules(config: Config) -> dict[str, Any]:
    rules = config.evaluation.model_dump(include={"deterministic", "max_episode_steps"})
    return rules | {"purpose": Purpose.VALIDATION}
