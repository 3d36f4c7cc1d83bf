"""Copies what an `action_masks()` method returns, as MaskablePPO expects it, into `info`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from pronk.data.spaces import MASK

_METHOD = "action_masks"
_HOLDERS = SyncVectorEnv, AsyncVectorEnv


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
        return _VectorMasks(env, partial(_masks_of_copies, inner))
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


def _masks_of_copies(env: Any) -> list[Any]:
    return list(env.call(_METHOD))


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
        if not (isinstance(result, tuple) and isinstance(result[-1], dict)):
            return result  # The caller explains what is wrong with it.
        if MASK in result[-1]:
            return result
        return *result[:-1], {**result[-1], MASK: self._method()}


class _SingleMasks(_Masks, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _VectorMasks(_Masks, VectorWrapper):
    pass
