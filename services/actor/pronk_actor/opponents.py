"""The opponents that an actor's games have in self-play."""

from collections.abc import Collection

import numpy as np

from pronk.acting.match import Opponent, scripted_opponent
from pronk.acting.team import Team
from pronk.config.run import Config
from pronk.config.self_play import is_scripted
from pronk.envs.games.seats import Games
from pronk_actor.learner_link import LearnerLink
from pronk_actor.players import Teams


class Opponents:
    """Fetches each opponent's weights from the learner once, and keeps those that may recur."""

    def __init__(
        self, config: Config, games: Games, teams: Teams, learner: LearnerLink, seed: int
    ) -> None:
        self._config, self._games, self._teams, self._learner = config, games, teams, learner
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
        if team := fetched_team(name, self._teams, self._learner):
            team.explore(np.ones(self._games.seats), seed)
        return team


def fixed_opponents(
    config: Config, teams: Teams, learner: LearnerLink
) -> dict[str, Team | None] | None:
    """Returns the opponents for a `GameEvaluation`, or None if the learner didn't answer."""
    names = config.self_play.opponents if config.self_play.enabled else ()
    found = {name: fetched_team(name, teams, learner) for name in names if not is_scripted(name)}
    return {name: found.get(name) for name in names} if all(found.values()) else None


def fetched_team(name: str, teams: Teams, learner: LearnerLink) -> Team | None:
    if (weights := learner.opponent_weights(name)) is None or (team := teams.new()) is None:
        return None
    team.load(weights)
    return team
