"""Plays a fixed number of episodes, a step at a time, with one agent or several."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from pronk.acting.match import Lineup, Match, Opponent, playable_sides, scripted_opponent
from pronk.acting.team import Team
from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import Array, EnvSpaces
from pronk.datasets.reading import is_table
from pronk.envs.episodes import Episode
from pronk.envs.games.seats import Games
from pronk.envs.interface import Envs
from pronk.envs.making import AnyEnvs
from pronk.envs.vector.tasks import task_of_each
from pronk.errors import InputError

log = logging.getLogger(__name__)

_STEPS_BEFORE_WARNING = 10_000

OpponentTeams = Mapping[str, Team | None]
"""Opponents by name. A scripted one has None in place of a team."""


class Rules(NamedTuple):
    """How an evaluation is played."""

    episodes: int
    """With several tasks, it is rounded up to give each as many."""
    seed: int
    deterministic: bool = False
    max_episode_steps: float = math.inf
    purpose: Purpose = Purpose.EVALUATION


class LongEpisodeWarning:
    """Warns once about an episode that may never end. Evaluations may share one."""

    def __init__(self) -> None:
        self._has_warned = False

    def check(self, lengths: Array, limit: float) -> None:
        if self._has_warned or limit == math.inf or lengths.max() < _STEPS_BEFORE_WARNING:
            return
        self._has_warned = True
        log.warning(
            "an evaluation episode has not ended after %s steps; it will be cut off at the limit "
            "of %s steps (evaluation.max_episode_steps, or pronk eval --max-episode-steps)",
            f"{_STEPS_BEFORE_WARNING:,}",
            f"{limit:,}",
        )


class Evaluation:
    """An evaluation in progress. Call `step` until `is_over`, and then read `episodes`.

    Each environment has its share of the episodes from the start. Taking the first episodes to end,
    from any environment, would favour short ones.

    It seeds the global generators. A caller that also uses them should wrap it in `GlobalStreams`.
    """

    def __init__(
        self,
        config: Config,
        team: Team,
        envs: AnyEnvs,
        rules: Rules,
        opponents: OpponentTeams | None = None,
        warning: LongEpisodeWarning | None = None,
    ) -> None:
        if bool(team.spaces.env.agents) != isinstance(envs, Games):
            require_same_spaces(team.spaces.env, envs.spaces)
        self.episodes: list[Episode] = []
        """The episodes that have ended so far."""
        self._wanted = rules.episodes + -rules.episodes % envs.spaces.tasks
        self._task_of = task_of_each(envs.spaces.tasks, team.seats)
        seed_global_generators(rules.seed, rules.purpose, 0, on_gpus=False)
        if isinstance(envs, Games):
            self._steps = _play_games(config, team, envs, rules, opponents or {})
        else:
            shares = _shares(self._wanted, envs.spaces.tasks, team.seats)
            check = _require_room if is_table(config.dataset.path) else require_same_spaces
            warning = warning or LongEpisodeWarning()
            self._steps = _play_alone(team, envs, rules, shares, warning, check)

    @property
    def is_over(self) -> bool:
        return len(self.episodes) >= self._wanted

    @property
    def cut_episodes(self) -> int:
        return sum(episode.is_cut for episode in self.episodes)

    def by_task(self) -> list[Episode]:
        """Returns the episodes, task after task."""
        return sorted(self.episodes, key=lambda episode: self._task_of[episode.env])

    def step(self) -> None:
        self.episodes += next(self._steps)

    def finish(self) -> list[Episode]:
        """Plays to the end, and returns the episodes."""
        while not self.is_over:
            self.step()
        return self.episodes


def require_same_spaces(trained: EnvSpaces, found: EnvSpaces) -> None:
    """Raises InputError if the environment's spaces differ from those used in training."""
    if difference := spaces_difference(trained, found):
        raise InputError(
            f"the environment's spaces are not those that the policy was trained on: {difference}"
        )


def _require_room(trained: EnvSpaces, found: EnvSpaces) -> None:
    """As `require_same_spaces`, for spaces that may have been inferred from a table's columns."""
    observation, action = trained.observation, trained.action
    is_unbounded = isinstance(observation, Box) and not observation.bounded_below.any()
    is_alike = isinstance(found.observation, Box) and found.observation.shape == observation.shape
    if is_unbounded and is_alike:
        found = replace(found, observation=observation)
    if _includes(found.action, action):
        found = replace(found, action=action)
    require_same_spaces(trained, found)


def _includes(outer: Space[Any], inner: Space[Any]) -> bool:
    if isinstance(inner, Box) and isinstance(outer, Box):
        return outer.contains(inner.low) and outer.contains(inner.high)
    if isinstance(inner, Discrete) and isinstance(outer, Discrete):
        return outer.contains(inner.start) and outer.contains(inner.start + inner.n - 1)
    return False


def describe_cuts(cut: int, episodes: int, limit: int) -> str:
    """Returns the warning that `cut` of the episodes reached the step limit."""
    return (
        f"{cut} of {episodes} episodes did not end, and were cut off at the limit of {limit:,} "
        "steps; their returns are those up to the cut"
    )


def _shares(episodes: int, tasks: int, envs: int) -> Array:
    """Returns how many episodes each environment plays, so that every task gets as many."""
    each = episodes // tasks
    sizes = np.bincount(task_of_each(tasks, envs))
    return np.concatenate([each // size + (np.arange(size) < each % size) for size in sizes])


def _play_alone(
    team: Team,
    envs: Envs,
    rules: Rules,
    shares: Array,
    warning: LongEpisodeWarning,
    check_spaces: Callable[[EnvSpaces, EnvSpaces], None],
) -> Iterator[list[Episode]]:
    """Yields the episodes that each step of single agents ends.

    The environments can only be reset together. So one whose episode is cut off then waits until
    the others have played their shares or been cut off too.
    """
    (player,) = team.players
    count = len(shares)
    remaining = shares.copy()
    first_seeds = derive_seeds(rules.seed, rules.purpose, count=count + 1)
    player.explore(np.ones(count), None if rules.deterministic else int(first_seeds[-1]))
    seeds = first_seeds[:-1]
    steps = itertools.count(1)
    for restarts in itertools.count(1):
        observations = envs.reset(seeds)
        check_spaces(player.spaces.env, envs.spaces)
        player.start(observations)
        final = np.zeros(count, bool)
        returns = np.zeros(count)
        lengths = np.zeros(count, np.int64)
        playing = remaining > 0
        while np.count_nonzero(playing):  # It is faster than `any`.
            player.begin()
            step = envs.step(player.choose(final))
            player.see(step.observations, step.reset, step.rewards)
            final = step.finished & ~step.reset
            counted = step.valid & playing
            np.add(returns, step.rewards, out=returns, where=counted)
            lengths += counted

            episodes = []
            ended = playing & (step.finished | (lengths >= rules.max_episode_steps))
            for env in ended.nonzero()[0].tolist():
                is_cut = not step.finished[env]
                info = step.info[env].copy()
                if is_cut:
                    info[-1] = np.nan  # An episode that was cut off has no `is_success`.
                episodes.append(Episode(env, float(returns[env]), int(lengths[env]), info, is_cut))
                returns[env] = lengths[env] = 0
                remaining[env] -= 1
                playing[env] = remaining[env] > 0 and not is_cut
            if next(steps) >= _STEPS_BEFORE_WARNING:
                warning.check(lengths, rules.max_episode_steps)
            yield episodes
        seeds = derive_seeds(rules.seed, rules.purpose, restarts, count=count)


def _play_games(
    config: Config, team: Team, games: Games, rules: Rules, opponents: OpponentTeams
) -> Iterator[list[Episode]]:
    """Yields the episodes that each move of several agents ends.

    Copy i of G plays the episodes i, i + G and so on. With `opponents`, the team takes each side in
    turn against each of them.
    """
    games.reset(derive_seeds(rules.seed, rules.purpose, count=games.count))
    require_same_spaces(team.spaces.env, games.spaces)
    seeds = derive_seeds(rules.seed, rules.purpose, 1, count=1 + len(opponents)).tolist()
    team.explore(np.ones(games.seats), None if rules.deterministic else seeds[0])
    seated: dict[str, Opponent] = {}
    for (name, other), seed in zip(opponents.items(), seeds[1:], strict=True):
        if other is None:
            seated[name] = scripted_opponent(name, games, seed)
            continue
        if difference := spaces_difference(games.spaces, other.spaces.env):
            raise InputError(f"the opponent {name} doesn't fit this run: {difference}")
        other.explore(np.ones(games.seats), None if rules.deterministic else seed)
        seated[name] = other
    lineups = [
        Lineup(name, opponent, side)
        for side in playable_sides(config, games.spaces)
        for name, opponent in seated.items()
    ]
    numbers = np.arange(games.count) - games.count  # The episode that each copy is playing.

    def next_lineup(game: int) -> Lineup | None:
        numbers[game] += games.count
        return lineups[numbers[game] % len(lineups)] if lineups else None

    match = Match(config, games, team, next_lineup)
    while True:
        is_wanted = numbers < rules.episodes
        match.show()
        yield [x for x in match.play(rules.max_episode_steps) if is_wanted[x.env]]
