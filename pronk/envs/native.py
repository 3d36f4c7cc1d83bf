"""An environment's own vector form."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from pronk.envs.interface import Step
from pronk.spaces import Array, Spaces


class NativeEnvs:
    """Wraps a vector environment with next-step autoreset, and marks its dummy steps."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self._env = env
        self.spaces = Spaces.checked(env.single_observation_space, env.single_action_space)
        self._finished = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Array) -> Array:
        self._finished = np.zeros_like(self._finished)
        observations, _ = self._env.reset(seed=int(seeds[0]))
        return np.asarray(observations, self.spaces.observation.dtype)

    def step(self, actions: Array) -> Step:
        observations, rewards, terminated, truncated, _ = self._env.step(actions)
        dummy, self._finished = self._finished, np.logical_or(terminated, truncated)
        return Step(
            observations=np.asarray(observations, self.spaces.observation.dtype),
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            reset=dummy,
            valid=~dummy,
            finished=self._finished,
        )

    def close(self) -> None:
        self._env.close()
