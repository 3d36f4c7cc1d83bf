"""The opponents that an actor's games have in self-play."""

from collections.abc import Collection

import numpy as np

from pronk.acting.match import Opponent, scripted_opponent
from pronk.config.run import Config
from pronk.config.self_play import is_scripted
from pronk.envs.games.seats import Games
from pronk_actor.players import PlayerSource


class Opponents:
    """Fetches each opponent's weights from the learner once, and keeps those that may recur."""

    def __init__(self, config: Config, games: Games, players: PlayerSource, seed: int) -> None:
        self._config = config
        self._games = games
        self._players = players
        self._random = np.random.default_rng(seed)
        self._known: dict[str, Opponent] = {}
        self.present: tuple[str, Opponent] | None = None
        """The opponent for games that begin now, and its name."""

    def choose(self, name: str) -> None:
        """Takes a grant's opponent. If that can't be fetched, new games have none."""
        opponent = self._known.pop(name, None) or (self._make(name) if name else None)
        self.present = (name, opponent) if opponent else None
        if opponent:
            self._known[name] = opponent

    def keep_only(self, playing: Collection[str]) -> None:
        """Forgets the opponents that were named longest ago, beyond the number that a run has."""
        rules = self._config.self_play
        for name in [*self._known][: -(rules.pool_size + len(rules.opponents))]:
            if name not in playing:
                del self._known[name]

    def _make(self, name: str) -> Opponent | None:
        seed = int(self._random.integers(2**31))
        if is_scripted(name):
            return scripted_opponent(name, self._games, seed)
        team = self._players.opponent(name)
        if team:
            team.explore(np.ones(self._games.seats), seed)
        return team
