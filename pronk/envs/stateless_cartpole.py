"""CartPole with its two velocities hidden, so that only a policy with memory can solve it."""

from typing import Any

import gymnasium
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.spaces import Box
from gymnasium.vector import VectorObservationWrapper
from gymnasium.vector.utils import batch_space

from pronk.data.spaces import Array


def make(**kwargs: Any) -> gymnasium.Env[Any, Any]:
    env = CartPoleEnv(**kwargs)
    space = _position_space(env.observation_space)
    return gymnasium.wrappers.TransformObservation(env, _positions, space)


class StatelessCartPoles(VectorObservationWrapper):
    """The vector environment of `StatelessCartPole-v0`."""

    def __init__(self, num_envs: int, **kwargs: Any) -> None:
        super().__init__(CartPoleVectorEnv(num_envs, **kwargs))
        self.single_observation_space = _position_space(self.env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def observations(self, observations: Array) -> Array:
        return _positions(observations)


def _positions(observations: Array) -> Array:
    return observations[..., ::2].copy()


def _position_space(space: Any) -> Box:
    return Box(_positions(space.low), _positions(space.high))
