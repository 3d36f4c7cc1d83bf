"""Finds the reward function of a goal environment."""

from collections.abc import Callable
from typing import Any

import gymnasium

_NAME = "compute_reward"


def reward_function(env: Any) -> Callable[..., Any] | None:
    """Returns the `compute_reward` of a single or a vector environment, if it has one."""
    if isinstance(env, gymnasium.Env):
        return env.get_wrapper_attr(_NAME) if env.has_wrapper_attr(_NAME) else None
    if copies := getattr(env.unwrapped, "envs", None):
        return reward_function(copies[0])
    return getattr(env, _NAME, None) or getattr(env.unwrapped, _NAME, None)
