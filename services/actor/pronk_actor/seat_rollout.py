"""Collects experience in multi-agent games, where each column of a chunk has its own clock."""

import itertools
import math
from time import perf_counter

import numpy as np

from pronk.acting.match import Lineup, Match, playable_sides
from pronk.acting.player import Record
from pronk.config.run import Config
from pronk.data.chunk import POLICY, UNROLL_ID, Chunk, Episodes, Result, blank_chunk, unroll_id
from pronk.data.nesting import Parts
from pronk.data.seats import policy_of_each, returns_by_group
from pronk.data.spaces import STATE, Array
from pronk.envs.episodes import Episode
from pronk.envs.games.seats import Games, Turn
from pronk.errors import InputError
from pronk_actor import metrics
from pronk_actor.opponents import Opponents
from pronk_actor.rollout import Seeds, exploration_places
from pronk_actor.team import ActorTeam

_MOST_MOVES_WITHOUT_A_STEP = 100_000


class SeatRollout:
    """Does for `Games` what `Rollout` does for single agents.

    A seat's step is written once it has ended, in the next free row of its column. A chunk ends
    when a column is full. Opponents' and frozen policies' seats write nothing.
    """

    def __init__(
        self, config: Config, games: Games, team: ActorTeam, opponents: Opponents, seeds: Seeds
    ) -> None:
        """`games` have just been reset."""
        self._config, self._games, self._team, self._opponents = config, games, team, opponents
        seats, agents, frozen = games.seats, games.spaces.agents, config.env.frozen_policies
        self._chunk = chunk = blank_chunk(team.spaces, team, config.algo.unroll_steps, seats)
        self._is_trained = np.resize([policy not in frozen for policy in agents.values()], seats)
        self._filled, self._is_open = np.zeros(seats, np.int64), np.zeros(seats, bool)

        # Each seat's step in progress: what it saw, its state then, and what it did.
        self._inputs = {name: self._first_rows(name).copy() for name in chunk.observations}
        self._finals = {name: x.copy() for name, x in self._inputs.items()}
        self._core, self._return_so_far = _first(chunk.state), np.zeros(seats)
        self._taken = Record(_first(chunk.actions), np.zeros(seats), _first(chunk.extras))
        if POLICY in chunk.extras:
            chunk.extras[POLICY][:] = self._taken.extras[POLICY][:] = policy_of_each(agents, seats)

        self._random = np.random.default_rng(seeds.actions)
        self._unroll_numbers = self._random.integers(2**62, size=seats)
        self._revision, self._has_seen_success = 0, False
        self._is_outdated = np.zeros(games.count, bool)
        self._latest_returns = np.full(games.count, np.nan)
        self._sides = playable_sides(config, games.spaces)
        team.explore(exploration_places(seeds), seeds.actions)
        self._match, self._has_shown = Match(config, games, team, self._lineup), False

    def revise(self, revision: int) -> None:
        """Notes a grant's revision of the attributes. Games under way may predate a new one."""
        if revision != self._revision:
            self._revision = revision
            self._is_outdated[:], self._latest_returns[:] = True, np.nan

    def next_chunk(self, most_seconds: float = math.inf) -> tuple[Chunk, Episodes]:
        """Returns the next chunk, whose arrays are reused, and the games that ended in it."""
        chunk, filled, start = self._chunk, self._filled, perf_counter()
        for array in (chunk.rewards, chunk.terminated, chunk.truncated, chunk.reset, chunk.valid):
            array.fill(0)
        filled.fill(0)
        if not self._has_shown:
            self._has_shown = True
            self._show(self._games.turn)
        self._write_observations(np.ones_like(self._is_open), self._inputs)
        results: list[Episode] = []
        for moves in itertools.count(1):
            results += self._move()
            is_due = perf_counter() > start + most_seconds or moves > _MOST_MOVES_WITHOUT_A_STEP
            if filled.max() == len(chunk.valid) or (is_due and filled.any()):
                break
            if moves > _MOST_MOVES_WITHOUT_A_STEP:
                raise InputError(f"no agent that is trained has ended a step in {moves:,} moves")
        self._end_columns()
        self._opponents.keep_only({lineup.name for lineup in self._match.lineups.values()})
        metrics.STEPS.inc(chunk.steps)
        metrics.EPISODES.inc(len(results))
        metrics.STEPPING.inc(perf_counter() - start)
        return chunk, self._episodes(results)

    def _move(self) -> list[Episode]:
        acting = self._games.turn.acts & self._match.own & self._is_trained
        results = self._match.play()
        self._team.write_record(acting, self._taken)
        self._is_open |= acting
        self._write_steps(turn := self._games.turn)
        # A column that ends with a truncation keeps the final observation in its last row.
        ends_in_final = self._chunk.truncated[-1] & ~self._chunk.terminated[-1]
        self._write_observations(self._show(turn) & ~ends_in_final, self._inputs)
        return results

    def _show(self, turn: Turn) -> Array:
        """Passes new observations to the networks, and returns the trained seats that had one."""
        self._match.show()
        rows: Array = turn.acts & self._match.own & self._is_trained
        self._team.write_inputs(rows, self._inputs, self._core)
        if STATE in self._inputs:
            self._inputs[STATE][rows] = self._games.observations[STATE][rows]
        return rows

    def _write_steps(self, turn: Turn) -> None:
        chunk, taken, closed = self._chunk, self._taken, turn.closed & self._is_open
        at = self._filled[closed], np.flatnonzero(closed)
        for columns, parts in ((chunk.actions, taken.actions), (chunk.extras, taken.extras)):
            for name, column in columns.items():
                column[at] = parts[name][closed]
        chunk.log_probs[at], chunk.rewards[at] = taken.log_probs[closed], turn.rewards[closed]
        chunk.terminated[at] = chunk.reset[at] = turn.terminated[closed]
        chunk.truncated[at], chunk.valid[at] = turn.truncated[closed], True
        self._filled += closed
        self._is_open &= ~closed
        earned = self._config.algo.gamma * self._return_so_far + turn.rewards
        self._return_so_far[closed] = (earned * ~(turn.terminated | turn.truncated))[closed]
        if (cut := closed & turn.truncated & ~turn.terminated).any():
            self._write_finals(cut, turn)

    def _write_finals(self, cut: Array, turn: Turn) -> None:
        """Writes the final observations of truncated seats, and the dummy steps after them."""
        self._team.write_preview(cut, self._games.finals, turn.rewards, self._finals)
        if STATE in self._finals:
            self._finals[STATE][cut] = self._games.finals[STATE][cut]
        self._write_observations(cut, self._finals)
        dummies = cut & (self._filled < len(self._chunk.valid))
        self._chunk.reset[self._filled[dummies], dummies] = True
        self._filled += dummies

    def _write_observations(self, rows: Array, inputs: Parts) -> None:
        """Writes the observation that follows the last step of each of the columns `rows`."""
        chunk, length = self._chunk, len(self._chunk.valid)
        first = rows & (self._filled == 0)
        later = np.flatnonzero(rows & ~first)
        for name, frames in chunk.observations.items():
            newest = inputs[name][:, -1] if name in self._team.spaces.stacked else inputs[name]
            frames[self._filled[later] - length - 1, later] = newest[later]
        if first.any():
            for name, x in inputs.items():
                self._first_rows(name)[first] = x[first]
            for name, state in self._core.items():
                chunk.state[name][0, first] = state[first]
            chunk.return_so_far[0, first] = self._return_so_far[first]

    def _first_rows(self, name: str) -> Array:
        """Returns a view [N, ...] of the chunk's first observations, with whole frame stacks."""
        frames = self._chunk.observations[name][: -len(self._chunk.valid)]
        return frames.swapaxes(0, 1) if name in self._team.spaces.stacked else frames[0]

    def _end_columns(self) -> None:
        """Marks the last step of each column that ends early, so that losses bootstrap there."""
        chunk, filled = self._chunk, self._filled
        ends_early = filled < len(chunk.valid)
        last = np.maximum(filled - 1, 0), np.arange(len(filled))
        chunk.truncated[last] |= ends_early & chunk.valid[last] & ~chunk.terminated[last]
        if UNROLL_ID in chunk.extras:
            chunk.extras[UNROLL_ID][:] = unroll_id(self._unroll_numbers)
            self._unroll_numbers += 1 + (ends_early | chunk.truncated[-1])

    def _lineup(self, game: int) -> Lineup | None:
        present = self._opponents.present
        if not present or self._random.random() < self._config.self_play.mirror_share:
            return None
        return Lineup(*present, self._sides[self._random.integers(len(self._sides))])

    def _episodes(self, results: list[Episode]) -> Episodes:
        counted = []
        for result in results:
            game = result.env
            if not self._is_outdated[game]:
                counted.append(result)
                self._latest_returns[game] = np.nanmean(result.agent_returns)
            self._is_outdated[game] = False
        agents, outdated = self._games.spaces.agents, len(results) - len(counted)
        if not counted:
            return Episodes(revision=self._revision, outdated=outdated)
        returns = np.array([x.agent_returns for x in counted])
        info, latest = np.array([x.info for x in counted]), float(self._latest_returns.mean())
        self._has_seen_success = self._has_seen_success or not np.isnan(info[:, -1]).all()
        return Episodes(
            returns=np.nanmean(returns, axis=1).tolist(),
            lengths=[x.length for x in counted],
            latest_return_mean=None if math.isnan(latest) else latest,
            info=info[:, :-1].ravel().tolist(),
            successes=(info[:, -1] > 0).tolist() if self._has_seen_success else (),
            revision=self._revision,
            outdated=outdated,
            group_returns=returns_by_group(agents, np.array([x.own_returns for x in counted])),
            results=[Result(x.opponent, x.outcome) for x in counted if x.opponent],
        )


def _first(columns: Parts) -> Parts:
    return {name: x[0].copy() for name, x in columns.items()}
