"""Collects experience: steps the environments with the policy and records chunks."""

import logging
import math
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from pronk.acting.player import ActorPlayer
from pronk.config.run import Config
from pronk.data.chunk import TASK, UNROLL_ID, Chunk, Episodes, blank_chunk, unroll_id
from pronk.data.costs import COSTS, CostRecorder
from pronk.data.nesting import Parts
from pronk.data.seeds import Purpose, derive_seeds
from pronk.data.spaces import Array
from pronk.envs.episodes import EpisodeStats
from pronk.envs.interface import Envs, EnvsRestarted, Step
from pronk.envs.vector.tasks import task_of_each
from pronk.v1.learner_service_pb2 import Identity
from pronk_actor import metrics
from pronk_actor.final_rows import insert_final_rows, needs_final_row
from pronk_actor.stagger import Stagger

log = logging.getLogger(__name__)

_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Seeds(NamedTuple):
    """What makes one actor's rollout differ from the others'."""

    envs: Array
    actions: int
    number: int
    """The actor's unique number."""

    @classmethod
    def derived(cls, config: Config, identity: Identity, *restart: int) -> Self:
        """Returns an actor's seeds. `restart` gives a later rollout different ones."""
        key, count = (identity.incarnation, identity.number, *restart), config.actors.envs_per_actor
        return cls(
            envs=derive_seeds(config.seed, Purpose.ENVIRONMENTS, *key, count=count),
            actions=derive_seeds(config.seed, Purpose.ACTIONS, *key).item(),
            number=identity.number,
        )


def exploration_places(seeds: Seeds) -> Array:
    """Gives each environment a place in [0, 1), for its exploration in DQN and its stagger.

    Consecutive multiples of the golden ratio are spread evenly, whichever actors are running.
    """
    count = len(seeds.envs)
    return (seeds.number * count + np.arange(count)) * _GOLDEN_RATIO % 1


class Rollout:
    """Collects consecutive chunks. Episodes and recurrent state carry over from one to the next."""

    def __init__(
        self, config: Config, envs: Envs, player: ActorPlayer, observations: Parts, seeds: Seeds
    ) -> None:
        """`observations` are from the reset of `envs` with `seeds.envs`."""
        self.player, self._envs, self._env_seeds = player, envs, seeds.envs
        self._config = config
        self._gamma, count = config.algo.gamma, len(seeds.envs)
        self._chunk = blank_chunk(player.spaces, player, config.algo.unroll_steps, count)
        self._revision = 0
        self._has_seen_reward = self._has_seen_success = False
        self._rewards = np.zeros(self._chunk.rewards.shape)  # In float64, for exact returns.
        self._finished = np.zeros_like(self._chunk.valid)
        self._abandoned = np.zeros_like(self._finished)
        self._info = np.zeros((*self._finished.shape, len(config.env.metrics) + 1))
        self._tasks = task_of_each(envs.spaces.tasks, count) if envs.spaces.tasks > 1 else None
        self._places = exploration_places(seeds)
        player.explore(self._places, seeds.actions)
        self._unroll_numbers = np.random.default_rng(seeds.actions).integers(2**62, size=count)
        self._start_episodes(observations)

    def revise(self, revision: int) -> None:
        """Notes a grant's revision of the attributes. Episodes under way may predate a new one."""
        if revision != self._revision:
            self._revision = revision
            self._episode_stats.disregard_running()

    def next_chunk(self, most_seconds: float = math.inf) -> tuple[Chunk, Episodes]:
        """Returns the next chunk and the episodes that ended in it.

        After `most_seconds`, dummy steps fill the rest. The chunk's arrays are reused, so the next
        call overwrites them.
        """
        while True:
            try:
                return self._next_chunk(most_seconds)
            except EnvsRestarted:
                self._start_episodes(self._envs.reset(self._env_seeds))

    def _start_episodes(self, observations: Parts) -> None:
        count = len(self._env_seeds)
        self._episode_stats, self._return_so_far = EpisodeStats(count), np.zeros(count)
        self._final = np.zeros(count, bool)
        self._stagger = Stagger(self._places) if self._config.actors.stagger_episodes else None
        self._costs = CostRecorder(self._config.constraints, self._config.env.metrics, count)
        self._unroll_numbers += 1  # The gap shows that the next unrolls don't follow the last.
        self.player.start(observations)

    def _next_chunk(self, most_seconds: float) -> tuple[Chunk, Episodes]:
        chunk, start = self._chunk, perf_counter()
        self._write_start()
        finals, inference_seconds = self._play(start + most_seconds)
        actions, log_probs, extras = self.player.record()
        steps = len(log_probs)
        chunk.log_probs[:steps], chunk.rewards[:] = log_probs, self._rewards
        for name, column in chunk.actions.items():
            column[:steps] = actions[name]
        for name, values in extras.items():
            chunk.extras[name][:steps] = values
        if self._tasks is not None:
            chunk.extras[TASK][:steps] = self._tasks
        if COSTS in chunk.extras:
            played = self._info, chunk.valid, self._finished, self._finished & ~self._abandoned
            chunk.extras[COSTS][:steps] = self._costs.record(*(x[:steps] for x in played))
        self._warn_if_rewards_vanish()
        episodes = self._finished_episodes(steps)
        if finals or steps < len(chunk.valid):
            insert_final_rows(chunk, steps, finals)
        if UNROLL_ID in chunk.extras:
            chunk.extras[UNROLL_ID][:] = unroll_id(self._unroll_numbers)
            has_ended_early = ~(chunk.valid[-1] | chunk.reset[-1])
            self._unroll_numbers += 1 + has_ended_early
        metrics.STEPS.inc(chunk.steps)
        metrics.INFERENCE.inc(inference_seconds)
        metrics.STEPPING.inc(perf_counter() - start - inference_seconds)
        return chunk, episodes

    def _play(self, deadline: float) -> tuple[dict[int, Parts], float]:
        """Steps until the chunk is full or due. Returns any final frames, and inference's time."""
        player, length = self.player, len(self._finished)
        finals: dict[int, Parts] = {}
        room, extra_rows, before = length, np.zeros(len(self._final), np.int64), perf_counter()
        self._abandoned[:] = False
        player.begin()
        inference_seconds = perf_counter() - before
        for t in range(length):
            before = perf_counter()
            actions = player.choose(self._final)
            inference_seconds += perf_counter() - before
            step = self._envs.step(actions)
            if self._stagger and (due := self._stagger.due(step)).any():
                self._abandoned[t] = cut = self._envs.abandon(due)
                step = step._replace(truncated=step.truncated | cut, finished=step.finished | cut)
            if step.final_observations:  # Each takes a row too, as final_rows.py explains.
                finals[t] = self._newest(player.preview(step.final_observations, step.rewards))
                extra_rows += needs_final_row(step.terminated, step.truncated, step.reset)
                room = length - extra_rows.max()
            player.see(step.observations, step.reset, step.rewards)
            self._write_step(t, step)
            if t + 1 >= room or (perf_counter() > deadline and step.valid.any()):
                break
        if self._stagger and self._stagger.is_done:
            self._stagger = None
        return finals, inference_seconds

    def _write_start(self) -> None:
        """Records the observation, state and running return that the chunk starts with."""
        chunk, stacked = self._chunk, self.player.spaces.stacked
        for name, first in self.player.inputs.items():
            frames = first.swapaxes(0, 1) if name in stacked else first
            chunk.observations[name][: -len(chunk.valid)] = frames
        for name, state in self.player.core.items():
            chunk.state[name][0] = state
        chunk.return_so_far[0] = self._return_so_far

    def _write_step(self, t: int, step: Step) -> None:
        chunk, self._final = self._chunk, step.finished > step.reset
        for name, frame in self._newest(self.player.inputs).items():
            chunk.observations[name][t - len(self._finished)] = frame
        chunk.terminated[t], chunk.truncated[t] = step.terminated, step.truncated
        chunk.reset[t], chunk.valid[t] = step.reset, step.valid
        self._rewards[t], self._finished[t], self._info[t] = step.rewards, step.finished, step.info

    def _newest(self, inputs: Parts) -> Parts:
        """Returns what a step adds to a chunk. A frame stack adds only its newest frame."""
        if not (stacked := self.player.spaces.stacked):
            return inputs
        return {name: x[:, -1] if name in stacked else x for name, x in inputs.items()}

    def _warn_if_rewards_vanish(self) -> None:
        """Warns if the first rewards are too small for float32, in which the learner works."""
        if not self._has_seen_reward and (largest := np.abs(self._rewards).max()):
            self._has_seen_reward = True
            if largest < np.finfo(np.float32).tiny:
                log.warning(
                    "a reward of %g is zero in float32, so it teaches nothing; scale rewards up",
                    largest,
                )

    def _finished_episodes(self, steps: int) -> Episodes:
        """Updates the running discounted returns, and returns the episodes that have ended."""
        chunk, rewards, valid = self._chunk, self._rewards[:steps], self._chunk.valid[:steps]
        # Each reward's weight in the running discounted return at the end of the chunk. It is zero
        # if the episode has ended since.
        continues = ~(chunk.terminated | chunk.truncated)[:steps][::-1]
        weights = (self._gamma ** np.arange(steps))[:, None] * continues.cumprod(axis=0)
        gained = (np.where(valid, rewards, 0.0)[::-1] * weights).sum(axis=0)
        self._return_so_far = self._gamma * weights[-1] * self._return_so_far + gained

        finished, abandoned = self._finished[:steps], self._abandoned[:steps]
        ended = self._episode_stats.add(rewards, valid, finished, self._info[:steps], abandoned)
        metrics.EPISODES.inc(count := int(np.count_nonzero(finished & ~abandoned)))
        successes = ended.info[:, -1]
        self._has_seen_success = self._has_seen_success or not np.isnan(successes).all()
        return Episodes(
            ended.returns.tolist(),
            ended.lengths.tolist(),
            self._episode_stats.latest_return_mean,
            ended.info[:, :-1].ravel().tolist(),
            (successes > 0).tolist() if self._has_seen_success else (),
            () if self._tasks is None else self._tasks[ended.envs].tolist(),
            self._revision,
            count - len(ended.returns),
        )
