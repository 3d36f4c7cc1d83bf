"""Answers clients with the training policy, and gathers their steps into chunks.

Each episode fills a column at its client's own pace, and a chunk is made of the first unrolls to be
full, whoever they are from. So one client fills a chunk as well as a thousand do, and a slow one
holds up nobody. An unroll may span several versions of the weights, and a chunk names the oldest.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from pronk.acting.player import ActorPlayer
from pronk.config.run import Config
from pronk.data.chunk import Chunk, Episodes, blank_chunk
from pronk.data.spaces import Array
from pronk.envs.info import InfoStats
from pronk.remote.moves import Move, RemoteEpisode
from pronk.v1 import policy_service_pb2 as pb
from pronk_actor import metrics
from pronk_actor.clients.columns import Column, Outcome, Unroll
from pronk_actor.clients.shared_player import SharedPlayer
from pronk_actor.rollout import Seeds

_ONE = np.ones(1, bool)
_RECENT_EPISODES_FOR_EACH_ENV = 4


@dataclass(slots=True)
class _Recording:
    column: Column
    info: InfoStats | None
    """It is None for an episode that began elsewhere, whose return is not reported."""


class ClientRollout:
    """The `Responder` of a training run."""

    def __init__(self, config: Config, player: ActorPlayer, seeds: Seeds) -> None:
        self.version = 0
        """The number of batches behind the player's weights."""
        self._config = config
        self._spaces = player.spaces
        self._random = np.random.default_rng(seeds.actions)
        self._player = SharedPlayer(player, *self._exploration())
        self._blank = blank_chunk(player.spaces, player, config.algo.unroll_steps)
        self._recordings: dict[RemoteEpisode, _Recording] = {}
        self._idle: dict[Column, bool] = {}
        """The columns that no episode has, and whether each has been idle since the last chunk."""
        self._unrolls: deque[Unroll] = deque()
        self._recent: list[Outcome] = []
        self._has_seen_success = False

    def has_chunk(self) -> bool:
        return len(self._unrolls) >= self._config.actors.envs_per_actor

    def take_chunk(self) -> tuple[Chunk, Episodes, int]:
        """Returns the oldest unrolls as a chunk, with its episodes and its version."""
        unrolls = [self._unrolls.popleft() for _ in range(self._config.actors.envs_per_actor)]
        chunk = Chunk.joined([unroll.chunk for unroll in unrolls])
        outcomes = [outcome for unroll in unrolls for outcome in unroll.outcomes]
        self._player.explore(*self._exploration())
        metrics.STEPS.inc(chunk.steps)
        metrics.EPISODES.inc(len(outcomes))
        for column, is_unneeded in self._idle.items():
            if is_unneeded:
                column.flush()
        self._idle = {column: True for column, is_unneeded in self._idle.items() if not is_unneeded}
        return chunk, self._episodes(outcomes), min(unroll.version for unroll in unrolls)

    def respond(self, moves: Sequence[Move]) -> None:
        ends = [move for move in moves if not move.asks and move.episode in self._recordings]
        for move in ends:
            if move.kind == pb.STEP_KIND_TERMINATED:
                self._record_step(move)
                self._release(move.episode)
        cuts = [move for move in ends if move.kind == pb.STEP_KIND_TRUNCATED]
        for move, final_inputs in self._player.preview(cuts):
            self._record_step(move).truncate(final_inputs)
            self._release(move.episode)

        for move, decision in self._player.act([move for move in moves if move.asks]):
            is_known = move.episode in self._recordings
            column = self._record_step(move) if is_known else self._begin_recording(move)
            column.decide(decision, self.version)

    def abandon(self, episodes: Iterable[RemoteEpisode]) -> None:
        for episode in episodes:
            if recording := self._recordings.get(episode):
                recording.column.truncate()
                self._release(episode)

    def _exploration(self) -> tuple[Array, int]:
        """A row is no client's own, so its place is drawn again for each chunk, with a new seed."""
        return self._random.random(self._config.inference_rows), int(self._random.integers(2**62))

    def _begin_recording(self, move: Move) -> Column:
        column = self._idle.popitem()[0] if self._idle else self._new_column()
        is_first = move.kind == pb.STEP_KIND_FIRST
        if self._spaces.env.stacked and not is_first:
            column.flush()  # Only an unroll's first observation can hold its earlier frames.
        info = InfoStats(self._config.env.metrics, 1) if is_first else None
        self._recordings[move.episode] = _Recording(column, info)
        return column

    def _new_column(self) -> Column:
        number = int(self._random.integers(2**62))
        gamma = self._config.algo.gamma
        return Column(self._blank, self._spaces.stacked, gamma, number, self._unrolls.append)

    def _record_step(self, move: Move) -> Column:
        """Writes the step that has led to this move."""
        episode = move.episode
        recording = self._recordings[episode]
        column, info = recording.column, recording.info
        is_terminal = move.kind == pb.STEP_KIND_TERMINATED
        ends_return = is_terminal or move.kind == pb.STEP_KIND_LIFE_LOST
        column.step(move.reward, terminated=ends_return, reset=is_terminal)
        if info and (self._config.env.metrics or not move.asks):
            info.note(0, move.info)
            info.note_end(0, move.info)
            (values,) = info.end_step(_ONE, ~_ONE)
            if not move.asks:
                env = episode.stream, episode.env
                column.unroll.outcomes.append(
                    Outcome(env, episode.total_reward, episode.length, values)
                )
        return column

    def _release(self, episode: RemoteEpisode) -> None:
        self._idle[self._recordings.pop(episode).column] = False
        self._player.forget([episode])

    def _episodes(self, outcomes: list[Outcome]) -> Episodes:
        if not outcomes:
            return Episodes()
        info = np.array([x.info for x in outcomes])
        self._has_seen_success = self._has_seen_success or not np.isnan(info[:, -1]).all()
        # Environments come and go, so those that have ended an episode lately stand for all.
        kept = _RECENT_EPISODES_FOR_EACH_ENV * max(1, len(self._recordings))
        self._recent = [*self._recent, *outcomes][-kept:]
        latest = {x.env: x.total_reward for x in self._recent}
        return Episodes(
            returns=[x.total_reward for x in outcomes],
            lengths=[x.length for x in outcomes],
            latest_return_mean=fmean(latest.values()),
            info=info[:, :-1].ravel().tolist(),
            successes=(info[:, -1] > 0).tolist() if self._has_seen_success else (),
        )
