"""Keeps an episode's last observation from being overwritten by a reset in the same step."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from pronk.envs.info import as_info

_SAME_STEP = AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value


class CopyAtEnd(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, info = copy.deepcopy(observation), dict(as_info(info))
        return observation, reward, terminated, truncated, info


@contextmanager
def copying_in_workers() -> Iterator[None]:
    """Gives `CopyAtEnd` to the workers of each same-step `AsyncVectorEnv` made during the block.

    Once its workers have started, there is no way to wrap their environments.
    """
    original = AsyncVectorEnv.__init__

    @wraps(original)
    def initialize(self: Any, env_fns: Sequence[Any], *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(original).bind(self, env_fns, *args, **kwargs).arguments
        if given.get("autoreset_mode") in _SAME_STEP:
            env_fns = [partial(_make_wrapped, make) for make in env_fns]
        original(self, env_fns, *args, **kwargs)

    AsyncVectorEnv.__init__ = initialize  # type: ignore[method-assign]
    try:
        yield
    finally:
        AsyncVectorEnv.__init__ = original  # type: ignore[method-assign]


def _make_wrapped(make: Callable[[], gymnasium.Env[Any, Any]]) -> CopyAtEnd:
    return CopyAtEnd(make())
