"""Single Gymnasium environments, stepped one after another."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from pronk.envs.interface import Step
from pronk.errors import InputError
from pronk.spaces import Array, Spaces


class LoopedEnvs:
    """Resets at once after a termination, and on a dummy step after a truncation.

    So a final observation takes a row of the chunk only where a loss will bootstrap from it.
    """

    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        self._envs = envs
        self.spaces = Spaces.checked(envs[0].observation_space, envs[0].action_space)
        space = self.spaces.observation
        self._observations = np.zeros((len(envs), *space.shape), space.dtype)
        self._truncated = np.zeros(len(envs), bool)

    def reset(self, seeds: Array) -> Array:
        for i, (env, seed) in enumerate(zip(self._envs, seeds.tolist(), strict=True)):
            observation, _ = env.reset(seed=seed)
            if np.shape(observation) != self.spaces.observation.shape:
                raise InputError(
                    f"the environment declares observations of shape "
                    f"{self.spaces.observation.shape}, and gave one of {np.shape(observation)}"
                )
            self._observations[i] = observation
        self._truncated = np.zeros_like(self._truncated)
        return self._observations

    def step(self, actions: Array) -> Step:
        dummy = self._truncated
        rewards = np.zeros(len(dummy))
        terminated, truncated = np.zeros((2, len(dummy)), bool)
        # The ellipsis keeps an action of shape () an array, as a Box wants it.
        is_box = isinstance(self.spaces.action, gymnasium.spaces.Box)
        each = [actions[i, ...] for i in range(len(actions))] if is_box else actions.tolist()
        for i, (env, action) in enumerate(zip(self._envs, each, strict=True)):
            if not dummy[i]:
                observation, rewards[i], terminated[i], truncated[i], _ = env.step(action)
            if dummy[i] or terminated[i]:
                observation, _ = env.reset()
            self._observations[i] = observation
        self._truncated = truncated & ~terminated
        return Step(
            observations=self._observations,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            reset=dummy | terminated,
            valid=~dummy,
            finished=terminated | truncated,
        )

    def close(self) -> None:
        for env in self._envs:
            env.close()
