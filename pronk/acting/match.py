"""Seats a team and its opponents in a batch of games, and makes their moves."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pronk.acting.team import Team
from pronk.config.importing import find
from pronk.config.run import Config
from pronk.config.self_play import RANDOM
from pronk.data.seats import sides_of
from pronk.data.spaces import Array, EnvSpaces
from pronk.envs.episodes import Episode
from pronk.envs.games.pettingzoo import Report
from pronk.envs.games.random_play import RandomPlay
from pronk.envs.games.seats import Games
from pronk.errors import InputError, describe


class Script:
    """An opponent that is a user's `function(observation, info)`, which returns an action."""

    def __init__(self, games: Games, name: str) -> None:
        self._games, self._name, self._function = games, name, find("self_play.opponents", name)

    def act(self, rows: Array) -> dict[int, Any]:
        return {seat: self._action(self._games.raw[seat]) for seat in np.flatnonzero(rows).tolist()}

    def _action(self, report: Report) -> Any:
        try:
            if (action := self._function(report.observation, report.info)) is None:
                raise ValueError("it returned None")
        except Exception as error:
            raise InputError(
                f"the opponent {self._name} should return an action for (observation, info): "
                f"{describe(error)}"
            ) from error
        return action


Opponent = Team | Script | RandomPlay


class Lineup(NamedTuple):
    """Who plays one game. The team takes one side, and the opponent all the others."""

    name: str
    opponent: Opponent
    side: int


def scripted_opponent(name: str, games: Games, seed: int) -> Script | RandomPlay:
    return RandomPlay(games, seed) if name == RANDOM else Script(games, name)


def playable_sides(config: Config, spaces: EnvSpaces) -> list[int]:
    """Returns the sides that a team may take against an opponent: those that it can train on."""
    is_trained = [policy not in config.env.frozen_policies for policy in spaces.agents.values()]
    return sorted({*sides_of(spaces.agents, config.self_play.sides)[is_trained].tolist()})


class Match:
    """Plays on from a reset of `games`. Call `show` and then `play`, again and again.

    `choose_lineup` is called with a game's index whenever that game begins. If it returns None,
    the team plays every side.
    """

    def __init__(
        self,
        config: Config,
        games: Games,
        team: Team,
        choose_lineup: Callable[[int], Lineup | None],
    ) -> None:
        self._games, self._choose_lineup = games, choose_lineup
        self._team, self._sides = team, sides_of(games.spaces.agents, config.self_play.sides)
        self.own = np.ones(games.seats, bool)
        """The seats that the team plays in the present games."""
        self.lineups: dict[int, Lineup] = {}
        """The present games that have an opponent, by index."""
        for game in range(games.count):
            self._seat(game)
        self._movers = self._find_movers()

    def show(self) -> None:
        """Gives each network the observations that it must act on."""
        turn = self._games.turn
        for mover, seats in self._movers.items():
            if isinstance(mover, Team):
                mover.see(turn.acts & seats, self._games.observations, turn.starts, turn.rewards)

    def play(self, most_steps: float = math.inf) -> list[Episode]:
        """Makes one move in each game, and returns the episodes that it ends."""
        actions: dict[int, Any] = {}
        for mover, seats in self._movers.items():
            actions |= mover.act(self._games.turn.acts & seats)
        episodes = [self._judged(x) for x in self._games.play(actions, most_steps).finished]
        for episode in episodes:
            self._seat(episode.env)
        if episodes:
            self._movers = self._find_movers()
        return episodes

    def _seat(self, game: int) -> None:
        self.lineups.pop(game, None)
        if lineup := self._choose_lineup(game):
            self.lineups[game] = lineup
        self.own[self._games.seats_of(game)] = self._sides == lineup.side if lineup else True

    def _find_movers(self) -> dict[Opponent, Array]:
        movers: dict[Opponent, Array] = {self._team: self.own}
        for game, lineup in self.lineups.items():
            seats = self._games.seats_of(game)
            movers.setdefault(lineup.opponent, np.zeros_like(self.own))[seats] = ~self.own[seats]
        return movers

    def _judged(self, episode: Episode) -> Episode:
        """Adds the result against the opponent, if the game had one."""
        lineup = self.lineups.get(episode.env)
        if not lineup:
            return episode
        returns = episode.agent_returns
        totals = np.bincount(self._sides, np.nan_to_num(returns))
        means = totals / np.bincount(self._sides, ~np.isnan(returns)).clip(min=1)
        best_other = np.delete(means, lineup.side).max()
        return episode._replace(
            own_return=float(means[lineup.side]),
            own_returns=np.where(self._sides == lineup.side, returns, np.nan),
            opponent=lineup.name,
            outcome=int(np.sign(means[lineup.side] - best_other)),
        )
