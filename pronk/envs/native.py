"""An environment's own vector form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from pronk.envs.calls import Calls
from pronk.envs.info import InfoTally
from pronk.envs.interface import Step
from pronk.nesting import ObservationReader, Parts, flat_masks, nest, with_info_mask
from pronk.spaces import MASK, Array, EnvSpaces


class NativeEnvs:
    """Wraps a vector environment with next-step autoreset, and marks its dummy steps."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], metrics: Mapping[str, str], calls: Calls
    ) -> None:
        self._env = env
        self._calls = calls
        self.spaces = EnvSpaces(env.single_observation_space, env.single_action_space)
        self._info = InfoTally(metrics, env.num_envs)
        self._finished = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Array) -> Parts:
        self._calls.begin("reset")
        observations, info = self._env.reset(seed=self._seed(seeds))
        self._calls.end()
        if MASK in info:
            self.spaces = with_info_mask(self.spaces, flat_masks(info[MASK]).shape[1])
        self._reader = ObservationReader(self.spaces)
        self._finished = np.zeros_like(self._finished)
        return self._reader.read_batch(observations, info)

    def step(self, actions: Parts) -> Step:
        dummy, valid = self._finished, ~self._finished
        self._calls.begin("reset" if np.count_nonzero(dummy) else "step")
        nested = nest(self.spaces.action, iter(actions.values()))
        observations, rewards, terminated, truncated, info = self._env.step(nested)
        self._calls.end()
        self._finished = np.logical_or(terminated, truncated)
        self._info.note_all(info)
        return Step(
            observations=self._reader.read_batch(observations, info),
            rewards=rewards,
            terminated=self._ends_return(terminated, valid, info),
            truncated=truncated,
            reset=dummy,
            valid=valid,
            finished=self._finished,
            info=self._info.end_step(valid, self._finished),
        )

    def close(self) -> None:
        self._calls.end()
        self._env.close()

    def _seed(self, seeds: Array) -> Any:
        return int(seeds[0])

    def _ends_return(self, terminated: Array, valid: Array, info: Mapping[str, Any]) -> Array:
        return terminated
