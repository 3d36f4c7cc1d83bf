"""Finds the final observations of a vector environment that resets in the same step."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.spaces import Dict, Space, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from pronk.errors import InputError

_FINAL_KEYS = "final_obs", "final_observation"


def declared_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode | None:
    # `metadata` comes second, since some of Gymnasium's share that dict between instances.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return AutoresetMode(mode) if mode else None


def has_finals(info: Mapping[str, Any]) -> bool:
    return any(key in info for key in _FINAL_KEYS)


def finals_in(info: Mapping[str, Any]) -> Any:
    """Returns the final observations in a step's `info`, for `row_of`."""
    if not has_finals(info):
        raise InputError(
            "the vector environment resets in the same step, so a truncation needs the episode's "
            "last observation in info['final_obs']"
        )
    return next(info[key] for key in _FINAL_KEYS if key in info)


def row_of(observations: Any, row: int, space: Space[Any]) -> Any:
    """Returns one environment's observation, from a batch or from a list of observations."""
    if isinstance(space, Dict) and isinstance(observations, Mapping):
        return {key: row_of(observations[key], row, space[key]) for key in space.spaces}
    if isinstance(space, Tuple) and isinstance(observations, tuple):
        return tuple(row_of(x, row, inner) for x, inner in zip(observations, space, strict=False))
    return observations[row]


def protect_finals(env: VectorEnv[Any, Any, Any]) -> None:
    """Makes a `SyncVectorEnv` copy its final observations, which a reset could overwrite."""
    if isinstance(inner := env.unwrapped, SyncVectorEnv):
        inner.envs = [_CopyAtEnd(single) for single in inner.envs]


class _CopyAtEnd(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, info = copy.deepcopy(observation), dict(info)
        return observation, reward, terminated, truncated, info
