"""Self-play's opponents, and the ratings and win rates that their games give."""

from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from pronk.config.run import Config
from pronk.data.chunk import Result
from pronk.runs.progress import Progress, Rating

_POLICY, _POOLED = "", "pool at "
_FIXED_SHARE = 0.25
"""How often a grant names a fixed opponent, once the pool has members."""
# With these, a lead of 400 points means odds of about 10 to 1, as on the Elo scale.
_FIRST_DEVIATION, _GAME_NOISE, _DRIFT_PER_GAME = 200.0, 123.0, 2.0


class League:
    """`RunProgress` calls it while holding its lock.

    Ratings are Weng and Lin's Bradley-Terry estimates. The first fixed opponent stays at 0, and a
    member of the pool starts from the rating that the policy had when it was added.
    """

    def __init__(self, config: Config, saved: Progress, weights: Mapping[str, bytes]) -> None:
        """`weights` are those of the pool and of the fixed opponents that are networks."""
        from openskill.models import BradleyTerryFull

        self._model = BradleyTerryFull(0.0, _FIRST_DEVIATION, _GAME_NOISE, tau=_DRIFT_PER_GAME)
        self._rules, self._fixed = config.self_play, config.self_play.opponents
        self._is_scored_by_wins = config.stop.win_rate is not None
        self._random = np.random.default_rng([config.seed, saved.env_steps])
        self._pool = [x for x in saved.ratings if x.startswith(_POOLED) and x in weights]
        self._pooled_at = saved.pooled_env_steps
        self.weights = {x: weights[x] for x in (*self._fixed, *self._pool) if x in weights}
        # Ratings from before the first fixed opponent was changed have another zero.
        kept = saved.ratings if [*saved.ratings][:2] == [_POLICY, self._fixed[0]] else {}
        self._ratings = {}
        for name in (_POLICY, *self._fixed, *self._pool):
            known = kept.get(name, Rating(mean=0, deviation=_FIRST_DEVIATION))
            self._ratings[name] = self._model.rating(known.mean, known.deviation)
        self._ratings[self._fixed[0]] = self._model.rating(0.0, _DRIFT_PER_GAME)
        size = config.metrics.return_window
        self._wins = {x: deque(saved.recent_wins.get(x, ()), maxlen=size) for x in self._fixed}
        self._trim()

    @property
    def score(self) -> float | None:
        """The win rate if that is the goal, and else the rating. It is None until reliable."""
        if any(len(wins) != wins.maxlen for wins in self._wins.values()):
            return None
        if self._is_scored_by_wins:
            return fmean(map(fmean, self._wins.values()))
        return self._ratings[_POLICY].mu

    def draw_opponent(self) -> str:
        is_fixed = not self._pool or self._random.random() < _FIXED_SHARE
        names = self._fixed if is_fixed else self._pool
        return names[self._random.integers(len(names))]

    def record(self, results: Iterable[Result]) -> None:
        ratings = self._ratings
        for name, outcome in results:
            if name == _POLICY or name not in ratings:  # It may have left the pool in mid-game.
                continue
            players = [[ratings[_POLICY]], [ratings[name]]]
            (ratings[_POLICY],), (other,) = self._model.rate(players, scores=[outcome, 0])
            if name != self._fixed[0]:
                ratings[name] = other
            if name in self._wins:
                self._wins[name].append(outcome > 0)

    def forget_wins(self) -> None:
        for wins in self._wins.values():
            wins.clear()

    def wants_member(self, env_steps: int) -> bool:
        return self._rules.pool_size > 0 and env_steps >= self._pooled_at + self._rules.every_steps

    def add_member(self, env_steps: int, weights: bytes) -> None:
        name, now = f"{_POOLED}{env_steps}", self._ratings[_POLICY]
        self._ratings[name] = self._model.rating(now.mu, now.sigma)
        self.weights[name], self._pooled_at = weights, env_steps
        self._pool.append(name)
        self._trim()

    def saved_fields(self) -> dict[str, Any]:
        """Returns a copy of the state, as fields of `Progress`."""
        return {
            "ratings": {k: Rating(mean=x.mu, deviation=x.sigma) for k, x in self._ratings.items()},
            "recent_wins": {name: list(wins) for name, wins in self._wins.items()},
            "pooled_env_steps": self._pooled_at,
        }

    def _trim(self) -> None:
        while len(self._pool) > self._rules.pool_size:
            oldest = self._pool.pop(0)
            del self.weights[oldest], self._ratings[oldest]
