"""Asks a goal environment what a step would have earned with another goal."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from pronk.data.spaces import Array
from pronk.errors import InputError, describe

_NAME = "compute_reward"
_RULE = (
    f"algo.hindsight calls {_NAME} with batches of goals and with empty infos, for one finite "
    "reward each"
)


class GoalRewards:
    """Calls the `compute_reward` of the latest environment that `notice` was given."""

    _function: Callable[[Array, Array, Array], Any]

    def notice(self, env: Any) -> Any:
        """Returns `env`, so that it can be the argument `each` of `make_envs`."""
        if (function := _method_of(env)) is None:
            raise InputError(
                f"algo.hindsight needs the environment's method {_NAME}(achieved_goal, "
                "desired_goal, info), and it has none"
            )
        self._function = function
        return env

    def __call__(self, achieved: Array, goals: Array) -> Array:
        try:
            rewards = np.asarray(self._function(achieved, goals, np.full(len(goals), {})), "f4")
        except Exception as error:
            raise InputError(f"{_RULE}, and it failed: {describe(error)}") from error
        if rewards.size != len(goals) or not np.isfinite(rewards).all():
            raise InputError(f"{_RULE}, and for {len(goals)} goals it returned {rewards!r:.200}")
        return rewards


def _method_of(env: Any) -> Callable[..., Any] | None:
    if isinstance(env, gymnasium.Env):
        return env.get_wrapper_attr(_NAME) if env.has_wrapper_attr(_NAME) else None
    if copies := getattr(env.unwrapped, "envs", None):
        return _method_of(copies[0])
    return getattr(env, _NAME, None) or getattr(env.unwrapped, _NAME, None)
