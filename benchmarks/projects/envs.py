"""A task with a cost, and one with hidden parameters."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.spaces import Box, Dict

_TOP_SPEED = 3.2096
"""As in Safety-Gymnasium's HalfCheetahVelocity, each step above this speed costs 1."""
_GRAVITIES = 2.0, 12.0
_MASSES = 0.5, 2.0


class SpeedLimit(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        cost = info["x_velocity"] > _TOP_SPEED
        return observation, reward, terminated, truncated, {**info, "cost": cost}


class HiddenPhysics(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Gives each episode of Pendulum its own gravity and mass, which are in the part `critic`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        assert isinstance(env.unwrapped, PendulumEnv)
        self._pendulum = env.unwrapped
        self.observation_space = Dict(policy=env.observation_space, critic=Box(0, np.inf, (2,)))

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._pendulum.g = self.np_random.uniform(*_GRAVITIES)
        self._pendulum.m = self.np_random.uniform(*_MASSES)
        return self.observation(observation), info

    def observation(self, observation: Any) -> dict[str, Any]:
        hidden = np.array([self._pendulum.g, self._pendulum.m], np.float32)
        return {"policy": observation, "critic": hidden}
