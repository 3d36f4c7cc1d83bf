"""Plays a fixed number of episodes, a step at a time."""

import logging

import numpy as np

from pronk.acting.player import Player
from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import Array, EnvSpaces
from pronk.envs.episodes import Finished
from pronk.envs.interface import Envs
from pronk.errors import InputError

log = logging.getLogger(__name__)

_STEPS_BEFORE_WARNING = 10_000


class Evaluation:
    """An evaluation in progress. Call `step` until `is_over`, and then read `episodes`.

    Environment i plays exactly `episode_counts[i]` episodes. Taking the first episodes to end, from
    any environment, would favour short ones.

    An episode is cut off after `max_episode_steps`. The environments can only be reset together, so
    that environment then waits until the others have finished their episodes or been cut off too.

    It seeds the global generators. A caller that also uses them should wrap it in `GlobalStreams`.
    """

    def __init__(
        self,
        player: Player,
        envs: Envs,
        episode_counts: Array,
        seed: int,
        *,
        deterministic: bool,
        max_episode_steps: int | None = None,
        purpose: Purpose = Purpose.EVALUATION,
    ) -> None:
        self.envs, self.cut_episodes = len(episode_counts), 0
        self.has_given_notice = max_episode_steps is None
        """Whether the warning about a very long episode has been logged, or is not needed."""
        self._player, self._envs, self._remaining = player, envs, episode_counts.copy()
        self._seed, self._purpose, self._restarts = seed, purpose, 0
        self._limit = max_episode_steps or np.iinfo(np.int64).max
        self._ended = list[Finished]()
        *env_seeds, action_seed = derive_seeds(seed, purpose, count=len(episode_counts) + 1)
        player.explore(np.ones(self.envs), None if deterministic else int(action_seed))
        seed_global_generators(seed, purpose, 0, on_gpus=False)
        self._start(np.array(env_seeds))

    def _start(self, seeds: Array) -> None:
        count, observations = len(seeds), self._envs.reset(seeds)
        require_same_spaces(self._player.spaces.env, self._envs.spaces)
        self._player.start(observations)
        self._final, self._playing = np.zeros(count, bool), self._remaining > 0
        self._returns, self._lengths = np.zeros(count), np.zeros(count, np.int64)

    @property
    def is_over(self) -> bool:
        return not self._remaining.any()

    def step(self) -> None:
        player, count = self._player, len(self._remaining)
        if not self._playing.any():
            self._restarts += 1
            self._start(derive_seeds(self._seed, self._purpose, self._restarts, count=count))
        player.begin()
        step = self._envs.step(player.choose(self._final))
        player.see(step.observations, step.reset, step.rewards)
        self._final = step.finished & ~step.reset
        counted = step.valid & self._playing
        self._returns += np.where(counted, step.rewards, 0.0)
        self._lengths += counted
        if (ended := self._playing & (step.finished | (self._lengths >= self._limit))).any():
            self._end_episodes(ended, ended & ~step.finished, step.info)
        if not self.has_given_notice and self._lengths.max() >= _STEPS_BEFORE_WARNING:
            self._warn_of_long_episode()

    def episodes(self) -> Finished:
        """Returns the episodes that have ended so far."""
        return Finished(*map(np.concatenate, zip(*self._ended, strict=True)))

    def _end_episodes(self, ended: Array, cut: Array, info: Array) -> None:
        envs, info = np.flatnonzero(ended), info.copy()
        info[cut, -1] = np.nan  # An episode that was cut off has no `is_success`.
        self._ended.append(Finished(envs, self._returns[envs], self._lengths[envs], info[envs]))
        self._returns[envs], self._lengths[envs] = 0, 0
        self._remaining -= ended
        self._playing &= (self._remaining > 0) & ~cut
        self.cut_episodes += int(cut.sum())

    def _warn_of_long_episode(self) -> None:
        self.has_given_notice = True
        log.warning(
            "an evaluation episode has not ended after %s steps; it will be cut off at the limit "
            "of %s steps (evaluation.max_episode_steps, or pronk eval --max-episode-steps)",
            f"{_STEPS_BEFORE_WARNING:,}",
            f"{self._limit:,}",
        )


def require_same_spaces(trained: EnvSpaces, found: EnvSpaces) -> None:
    """Raises InputError if the environment's spaces differ from those used in training."""
    if difference := spaces_difference(trained, found):
        raise InputError(
            f"the environment's spaces are not those that the policy was trained on: {difference}"
        )


def describe_cuts(cut: int, episodes: int, limit: int) -> str:
    """Returns the warning that `cut` of the episodes reached the step limit."""
    return (
        f"{cut} of {episodes} episodes did not end, and were cut off at the limit of {limit:,} "
        "steps; their returns are those up to the cut"
    )


def episodes_per_env(episodes: int, config: Config) -> Array:
    """Divides an evaluation's episodes among its environments, and returns each one's count.

    Every task gets the same numbers of environments and of episodes.
    """
    tasks = len(config.env.each_task())
    each = config.env.whole_rounds(episodes) // tasks
    count = config.evaluation_envs(episodes) // tasks
    return np.tile(each // count + (np.arange(count) < each % count), tasks)
