"""LunarLander behind a simulator that computes, so that each actor needs a CPU of its own."""

from typing import Any

import gymnasium

_TASK = "LunarLander-v3"
_ADDITIONS = 40_000
"""The work is fixed, and not its time, so a shared or slower CPU takes longer."""


class _Work(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        sum(range(_ADDITIONS))
        return super().step(action)


def _make(**_: Any) -> gymnasium.Env[Any, Any]:
    return _Work(gymnasium.make(_TASK).unwrapped)


gymnasium.register(
    f"Computing{_TASK}", _make, max_episode_steps=gymnasium.spec(_TASK).max_episode_steps
)
