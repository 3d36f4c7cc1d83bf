"""Plays a fixed number of multi-agent games, a move at a time."""

import math
from collections.abc import Mapping

import numpy as np

from pronk.acting.evaluation import require_same_spaces
from pronk.acting.match import (
    GameResult,
    Lineup,
    Match,
    Opponent,
    playable_sides,
    scripted_opponent,
)
from pronk.acting.team import Team
from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
from pronk.data.space_differences import spaces_difference
from pronk.envs.episodes import Finished
from pronk.envs.games.seats import Games
from pronk.errors import InputError


class GameEvaluation:
    """Does for `Games` what `Evaluation` does for single agents.

    Copy i of G plays the episodes i, i + G and so on. With `opponents`, the team takes each side in
    turn against each of them, and an episode's return is that of its side. A scripted opponent has
    None in place of a team.
    """

    has_given_notice = True

    def __init__(
        self,
        config: Config,
        team: Team,
        games: Games,
        episodes: int,
        seed: int,
        opponents: Mapping[str, Team | None],
        *,
        deterministic: bool,
        max_episode_steps: int | None = None,
        purpose: Purpose = Purpose.EVALUATION,
    ) -> None:
        self.envs, self.results = games.count, list[GameResult]()
        self._episodes, self._limit = episodes, max_episode_steps or math.inf
        self._numbers = np.arange(games.count)
        seed_global_generators(seed, purpose, 0, on_gpus=False)
        games.reset(derive_seeds(seed, purpose, count=games.count))

        team_seed, *seeds = derive_seeds(seed, purpose, 1, count=1 + len(opponents)).tolist()
        require_same_spaces(team.spaces.env, games.spaces)
        team.explore(np.ones(games.seats), None if deterministic else team_seed)
        players: dict[str, Opponent] = {}
        for (name, other), own_seed in zip(opponents.items(), seeds, strict=True):
            players[name] = other or scripted_opponent(name, games, own_seed)
            if other:
                if difference := spaces_difference(games.spaces, other.spaces.env):
                    raise InputError(f"the opponent {name} doesn't fit this run: {difference}")
                other.explore(np.ones(games.seats), None if deterministic else own_seed)
        sides = playable_sides(config, games.spaces)
        self._lineups = [Lineup(*player, side) for side in sides for player in players.items()]
        self._upcoming = self._numbers.copy()
        self._match = Match(config, games, team, self._next_lineup)

    @property
    def is_over(self) -> bool:
        return len(self.results) >= self._episodes

    @property
    def cut_episodes(self) -> int:
        return sum(result.ended.is_cut for result in self.results)

    def step(self) -> None:
        self._match.show()
        for result in self._match.play(self._limit):
            if self._numbers[game := result.ended.game] < self._episodes:
                self.results.append(result)
            self._numbers[game] += self.envs

    def episodes(self) -> Finished:
        rows = [(x.ended.game, x.own_return, x.ended.length, x.ended.info) for x in self.results]
        return Finished(*map(np.array, zip(*rows, strict=True)))

    def _next_lineup(self, game: int) -> Lineup | None:
        number = self._upcoming[game]
        self._upcoming[game] += self.envs
        return self._lineups[number % len(self._lineups)] if self._lineups else None
