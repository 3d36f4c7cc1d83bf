"""Runs a native Gymnasium vector environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from pronk.data.nesting import ObservationReader, Parts, flat_masks, nest, with_info_mask
from pronk.data.spaces import MASK, Array, EnvSpaces
from pronk.data.values import as_numbers, as_rewards
from pronk.envs.calls import Calls
from pronk.envs.closing import close_all
from pronk.envs.exits import raise_as_error
from pronk.envs.info import InfoStats
from pronk.envs.interface import Step
from pronk.errors import RunError


class NativeEnvs:
    """Wraps a vector environment with next-step autoreset, and marks its dummy steps."""

    may_use_torch = True

    def __init__(
        self, env: VectorEnv[Any, Any, Any], metrics: Mapping[str, str], calls: Calls
    ) -> None:
        self._env = env
        self._calls = calls
        self.spaces = EnvSpaces(env.single_observation_space, env.single_action_space)
        self._info = InfoStats(metrics, env.num_envs)
        self._finished = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Array) -> Parts:
        self._calls.begin("reset")
        try:
            observations, info = self._env.reset(seed=self._seed(seeds))
        except SystemExit as exiting:
            raise_as_error(exiting, RunError, "the environment's reset failed")
        self._calls.end()
        self._info.restart()
        if MASK in info:
            self.spaces = with_info_mask(self.spaces, flat_masks(info[MASK]).shape[1])
        self._reader = ObservationReader(self.spaces)
        self._finished = np.zeros_like(self._finished)
        return self._reader.read_batch(observations, info)

    def step(self, actions: Parts) -> Step:
        dummy, valid = self._finished, ~self._finished
        self._calls.begin("reset" if np.count_nonzero(dummy) else "step")
        nested = nest(self.spaces.action, iter(actions.values()))
        try:
            observations, rewards, terminated, truncated, info = self._env.step(nested)
        except SystemExit as exiting:
            raise_as_error(exiting, RunError, "the environment's step failed")
        self._calls.end()
        if type(terminated) is not np.ndarray or type(truncated) is not np.ndarray:
            terminated = as_numbers("terminated", terminated).astype(bool)
            truncated = as_numbers("truncated", truncated).astype(bool)
        self._finished = np.logical_or(terminated, truncated)
        self._info.note_all(info)
        return Step(
            observations=self._reader.read_batch(observations, info),
            rewards=as_rewards(rewards, len(valid)),
            terminated=self._ends_return(terminated, valid, info),
            truncated=truncated,
            reset=dummy,
            valid=valid,
            finished=self._finished,
            info=self._info.end_step(valid, self._finished),
        )

    def close(self) -> None:
        close_all([self._env.close], self._calls)

    def _seed(self, seeds: Array) -> Any:
        return int(seeds[0])

    def _ends_return(self, terminated: Array, valid: Array, info: Mapping[str, Any]) -> Array:
        return terminated
