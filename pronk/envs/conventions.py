"""Adapts environments that follow other libraries' conventions.

Shimmy converts those of OpenAI's `gym`. What an `action_masks()` method returns, as MaskablePPO
expects it, is copied into `info`.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from pronk.data.spaces import MASK
from pronk.errors import InputError
from pronk.host.extras import needing_extra

OLD_INTERFACE = (
    "if it was written for gym 0.21, derive it from gym.Env, which Pronk converts with Shimmy, or "
    "have `reset(seed=None, options=None)` return (observation, info) and `step` five values"
)
_METHOD = "action_masks"
_HOLDERS = SyncVectorEnv, AsyncVectorEnv


def from_old_gym(env_id: str, env: Any) -> gymnasium.Env[Any, Any]:
    """Converts a `gym.Env` of either interface, and refuses anything else."""
    gym = sys.modules.get("gym")
    if not (gym and isinstance(env, gym.Env)):
        advice = f"; {OLD_INTERFACE}" * hasattr(env, "step")
        if hasattr(env, "step_wait"):
            advice = "; for a Stable-Baselines3 VecEnv, name the function that makes one copy"
        raise InputError(
            f"{env_id} should give a gymnasium.Env, a gymnasium.vector.VectorEnv or a PettingZoo "
            f"environment, and gave a {type(env).__name__}{advice}"
        )
    with needing_extra("gym"):
        from shimmy import GymV21CompatibilityV0, GymV26CompatibilityV0
    converted: gymnasium.Env[Any, Any]
    if hasattr(gym.Env, "seed") or "seed" not in inspect.signature(env.unwrapped.reset).parameters:
        if not hasattr(env, "seed"):  # gym 0.26 removed the default, which did nothing.
            env.seed = lambda _: None
        converted = GymV21CompatibilityV0(env=env)
    else:
        converted = GymV26CompatibilityV0(env=env)
    return converted


def interface_error(method: str, problem: str) -> InputError:
    return InputError(f"the environment's `{method}` {problem}; {OLD_INTERFACE}")


def with_masks_in_info(env: Any) -> Any:
    """Wraps an environment that has the method, unless its observation holds a mask already."""
    is_vector = isinstance(env, VectorEnv)
    space = env.single_observation_space if is_vector else env.observation_space
    if isinstance(space, Dict) and MASK in space.spaces:
        return env
    if method := _method_of(env):
        if not is_vector:
            return _SingleMasks(env, method)
        has_parts = isinstance(env.single_action_space, Dict | Tuple)
        return _VectorMasks(env, method if has_parts else partial(_by_copy, method))
    inner = env.unwrapped
    if is_vector and isinstance(inner, _HOLDERS) and all(inner.call("has_wrapper_attr", _METHOD)):
        return _VectorMasks(env, lambda: list(inner.call(_METHOD)))
    return env


def _method_of(env: Any) -> Callable[[], Any] | None:
    """Looks for the method on the environment and those that it wraps, outermost first."""
    while not callable(method := getattr(env, _METHOD, None)):
        if not isinstance(env, gymnasium.Wrapper | VectorWrapper):
            return None
        env = env.env
    return method  # type: ignore[no-any-return]


def _by_copy(method: Callable[[], Any]) -> Any:
    """Turns a tuple with each copy's mask into a list, since a tuple would be read as parts."""
    return list(masks) if isinstance(masks := method(), tuple) else masks


class _Masks:
    env: Any

    def __init__(self, env: Any, method: Callable[[], Any]) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._method = method

    def reset(self, **kwargs: Any) -> Any:
        return self._with_mask(self.env.reset(**kwargs))

    def step(self, action: Any) -> Any:
        return self._with_mask(self.env.step(action))

    def _with_mask(self, result: Any) -> Any:
        if not (isinstance(result, tuple) and isinstance(result[-1], dict | None)):
            return result  # The caller explains what is wrong with it.
        if MASK in (info := result[-1] or {}):
            return result
        return *result[:-1], {**info, MASK: self._method()}


class _SingleMasks(_Masks, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _VectorMasks(_Masks, VectorWrapper):
    pass
