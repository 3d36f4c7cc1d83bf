"""Copies of a PettingZoo environment, as a batch of seats that each have their own clock."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pronk.config.env import EnvConfig
from pronk.data.nesting import ObservationReader, Parts, prefixed, with_info_mask
from pronk.data.seats import policy_of_each
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import MASK, STATE, Array, with_agents
from pronk.data.values import as_rewards
from pronk.envs.checks.calls import Calls, close_all, raise_as_error
from pronk.envs.episodes import Episode
from pronk.envs.games.agents import flat_state, game_spaces, state_size
from pronk.envs.games.pettingzoo import Report, game_of
from pronk.envs.info import InfoStats
from pronk.errors import InputError, RunError, describe

_MOST_MOVES_AFTER_DEATH = 1000
"""A game may never end, and an agent's last step has to be trained on some time."""


class Turn:
    """What one move in each game has done to the N seats."""

    def __init__(self, seats: int) -> None:
        self.acts, self.starts, self.closed = np.zeros((3, seats), bool)
        """Who must act next, who does so for the first time, and whose last step has ended."""
        self.terminated, self.truncated = np.zeros((2, seats), bool)
        self.rewards = np.zeros(seats)
        """The reward of each step that has ended."""
        self.finished: list[Episode] = []


@dataclass
class _LastStep:
    """A dead agent's last step, which is still open."""

    move: int
    reward: float


class Games:
    """As many games as fit in `seats`, and at least one. Each resets once all its agents are done.

    Agent i of game g has seat `g * agents + i`. A seat's step begins when it acts, and ends when it
    must act again or is done. Seats that are left over never act.

    Once an environment has paid an agent after its death, as it may for the team's result, a dead
    agent's last step stays open until its game ends, and earns all such rewards.
    """

    is_concurrent = False
    observations: Parts
    """[N, ...]: each seat's latest observation to act on, and `STATE` if that is read."""
    finals: Parts
    """The same for the last observations of the seats that have just been truncated."""

    def __init__(
        self,
        make: Callable[[int], Any],
        seats: int,
        config: EnvConfig,
        calls: Calls,
        reads_state: bool = False,
    ) -> None:
        self._calls, self._reads_state = calls, reads_state
        self._games = [game_of(make(0))]
        try:
            self.spaces = self._declared = game_spaces(self._games[0].env, config)
            self.agents = len(self.spaces.agents)
            for i in range(1, seats // self.agents):
                self._games.append(game := game_of(make(i)))
                if difference := spaces_difference(self.spaces, game_spaces(game.env, config)):
                    raise InputError(
                        f"copy {i} of the environment differs from copy 0: {difference}"
                    )
        except BaseException:
            self.close()
            raise
        self.count, self.seats = len(self._games), max(seats, self.agents)
        self._ids = list(self._games[0].env.possible_agents)
        self._indexes = {agent: i for i, agent in enumerate(self._ids)}
        self._policy_of: list[int] = policy_of_each(self.spaces.agents, self.seats).tolist()
        self._info = InfoStats(config.metrics, self.count)
        self._pays_the_dead = False
        self.raw: dict[int, Report] = {}
        """Each seat's latest report, as the environment gave it."""

    def reset(self, seeds: Array) -> Parts:
        """Starts every game with its own seed, sets `turn`, and returns the observations."""
        self.turn = Turn(self.seats)
        self._is_playing = np.zeros(self.seats, bool)
        self._moves = 0
        self._last_steps: dict[int, _LastStep] = {}
        self._returns, self._lengths = np.zeros(self.seats), np.zeros(self.seats, np.int64)
        self._info.restart()
        for game, seed in zip(range(self.count), seeds.tolist(), strict=False):
            reports = self._reset(game, seed=seed)
            if game == 0:
                self._allocate(reports)
            self._begin(game, reports)
        return self._checked()

    def play(self, actions: Mapping[int, Any], most_steps: float = math.inf) -> Turn:
        """Makes a move in each game, with an action for each seat in `turn.acts`.

        A game is cut off once one of its agents has taken `most_steps` actions.
        """
        by_game: list[dict[Any, Any]] = [{} for _ in self._games]
        for seat, action in sorted(actions.items()):
            by_game[seat // self.agents][self._ids[seat % self.agents]] = action
        self._lengths += self.turn.acts
        lengths = self._lengths[: self.count * self.agents].reshape(self.count, -1).max(axis=1)
        self.turn, is_over = Turn(self.seats), np.zeros(self.count, bool)
        for game, moves in enumerate(by_game):
            self._calls.begin("step")
            try:
                is_over[game] = not self._read(game, self._games[game].step(moves))
            except SystemExit as exiting:
                raise_as_error(exiting, RunError, "the environment's step failed")
        ended = is_over | (lengths >= most_steps)
        info = self._info.end_step(np.ones(self.count, bool), ended)
        for game in np.flatnonzero(ended).tolist():
            self._finish(game, int(lengths[game]), info[game].copy(), not is_over[game])
        self._moves += 1
        for seat, step in [*self._last_steps.items()]:
            if self._moves > step.move + _MOST_MOVES_AFTER_DEATH:
                self._end_last_step(seat)
        self._checked()
        return self.turn

    def seats_of(self, game: int) -> slice:
        return slice(game * self.agents, (game + 1) * self.agents)

    def close(self) -> None:
        games, self._games = self._games, []
        close_all([game.env.close for game in games], self._calls)

    def _reset(self, game: int, **seed: int) -> list[Report]:
        self._calls.begin("reset")
        try:
            return list(self._games[game].reset(**seed))
        except SystemExit as exiting:
            raise_as_error(exiting, RunError, "the environment's reset failed")

    def _allocate(self, reports: list[Report]) -> None:
        """Completes the spaces. A policy that has yet to act may have masks if another has."""
        size = state_size(self._games[0].env) if self._reads_state else 0
        has_masks: dict[int, bool] = {}
        for report in reports:
            policy = self._policy_of[self._seat(0, report.agent)]
            has_masks[policy] = has_masks.get(policy) or report.info.get(MASK) is not None
        any_has = any(has_masks.values())
        each = [
            replace(
                with_info_mask(own, has_masks.get(i, any_has) * int(own.parts().choices.sum())),
                state_size=size and size + self.agents,
            )
            for i, own in enumerate(self._declared.each_policy())
        ]
        self.spaces = with_agents(each, self._declared.agents)
        self._readers = [ObservationReader(own) for own in each]
        self._all_legal = [{MASK: np.ones(x.info_mask, bool)} if x.info_mask else {} for x in each]
        self._own, self._own_finals = ([x.blank(self.seats) for x in self._readers] for _ in "ab")
        self.observations, self.finals = map(self._joined, (self._own, self._own_finals))

    def _joined(self, each: list[Parts]) -> Parts:
        joined: Parts = {}
        for prefix, parts in zip(self.spaces.parts().each_policy(), each, strict=True):
            joined |= prefixed(prefix, parts)
        if size := self.spaces.state_size:
            joined[STATE] = state = np.zeros((self.seats, size), np.float32)
            state[:, -self.agents :] = np.resize(np.eye(self.agents), (self.seats, self.agents))
        return joined

    def _begin(self, game: int, reports: list[Report]) -> None:
        seats = self.seats_of(game)
        self._returns[seats], self._lengths[seats] = np.nan, 0
        self._returns[[self._seat(game, agent) for agent in self._games[game].env.agents]] = 0
        if not self._read(game, reports):
            raise InputError("after `reset`, the environment has no agent that can act")

    def _finish(self, game: int, length: int, info: Array, is_cut: bool) -> None:
        turn, seats = self.turn, self.seats_of(game)
        returns = self._returns[seats].copy()
        mean = float(np.nanmean(returns))
        turn.finished.append(Episode(game, mean, length, info, is_cut, returns, returns))
        turn.closed[seats] |= (left := self._is_playing[seats] & ~turn.starts[seats])
        turn.terminated[seats] |= left
        for seat in [x for x in self._last_steps if x // self.agents == game]:
            self._end_last_step(seat)
        turn.acts[seats] = turn.starts[seats] = self._is_playing[seats] = False
        self._begin(game, self._reset(game))

    def _read(self, game: int, reports: Iterable[Report]) -> bool:
        """Adds one game's reports to the turn, and returns whether some agent must act."""
        turn, infos, state, goes_on = self.turn, dict[str, Any](), None, False
        for report in reports:
            seat, is_done = self._seat(game, report.agent), report.terminated or report.truncated
            reward = report.reward
            if type(reward) is not float:
                reward = float(as_rewards(reward, 1)[0])
            if not math.isfinite(reward):
                raise RunError(f"the environment gave {report.agent} a reward of {reward}")
            if reward or not is_done:
                before = self._returns[seat]
                self._returns[seat] = reward if math.isnan(before) else before + reward
            infos = {**report.info, **infos}
            was_playing = self._is_playing[seat]
            if not was_playing:
                self._pay_after_death(seat, reward, is_done)
            elif report.terminated and self._pays_the_dead:
                self._last_steps[seat] = _LastStep(self._moves, reward)
            else:
                turn.closed[seat], turn.rewards[seat] = True, reward
                turn.terminated[seat], turn.truncated[seat] = report.terminated, report.truncated
            self._is_playing[seat] = not is_done
            if report.terminated or (is_done and not was_playing):
                continue
            if not is_done:
                turn.acts[seat], turn.starts[seat], goes_on = True, not was_playing, True
            self._write(seat, report)
            if STATE in self.observations:
                state = self._write_state(game, seat, state, is_done)
        self._info.note(game, infos)
        self._info.note_end(game, infos)
        return goes_on

    def _pay_after_death(self, seat: int, reward: float, is_done: bool) -> None:
        """Takes a report to a seat that isn't playing. One that comes back ends its last step."""
        if seat in self._last_steps:
            self._last_steps[seat].reward += reward
            if not is_done:
                self._end_last_step(seat)
        elif reward and self._lengths[seat]:
            self._pays_the_dead = True

    def _end_last_step(self, seat: int) -> None:
        self.turn.closed[seat] = self.turn.terminated[seat] = True
        self.turn.rewards[seat] = self._last_steps.pop(seat).reward

    def _write(self, seat: int, report: Report) -> None:
        policy = self._policy_of[seat]
        parts = (self._own_finals if report.truncated else self._own)[policy]
        if report.observation is not None:
            has_mask = report.info.get(MASK) is not None
            info = report.info if has_mask else self._all_legal[policy]
            self._readers[policy].write(parts, seat, report.observation, info)
            self.raw[seat] = report
        elif report.truncated:  # Its previous observation is the best there is to bootstrap from.
            for name, latest in self._own[policy].items():
                parts[name][seat] = latest[seat]
        else:
            raise InputError(f"{report.agent} must act, but has no observation")

    def _write_state(
        self, game: int, seat: int, state: Array | None, is_final: bool
    ) -> Array | None:
        """Reads the game's state unless it is given, writes it for the seat, and returns it."""
        row = (self.finals if is_final else self.observations)[STATE][seat, : -self.agents]
        try:
            state = flat_state(self._games[game].env) if state is None else state
            if len(state) != len(row):
                raise ValueError(f"it has {len(state):,} numbers, and had {len(row):,} at first")
        except Exception as error:
            if not is_final:
                raise InputError(
                    f"can't use the environment's `state()`: {describe(error)}; to train without "
                    "it, set model.central_critic=false"
                ) from error
            # A state that is built from `agents` fails once all of them have left.
            row[:] = self.observations[STATE][seat, : -self.agents]
            return None
        row[:] = state
        return state

    def _seat(self, game: int, agent: Any) -> int:
        if agent not in self._indexes:
            raise InputError(f"the agent {agent!r} is not in the environment's `possible_agents`")
        return game * self.agents + self._indexes[agent]

    def _checked(self) -> Parts:
        self._calls.end()
        for reader, parts in zip(self._readers * 2, self._own + self._own_finals, strict=True):
            reader.check(parts)
        return self.observations
