"""Environments that cost almost nothing, with each kind of space."""

from itertools import cycle
from typing import Any

import gymnasium
from gymnasium import spaces

_EPISODE_STEPS = 200
_FLOATS = spaces.Box(-1, 1, (8,))
_CHOICE: spaces.Space[Any] = spaces.Discrete(4)


def _spaces(kind: str, size: int) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """Returns the observation's space and the action's. `size` is that of the one that is named."""
    match kind:
        case "box":
            return spaces.Box(-1, 1, (size,)), _CHOICE
        case "discrete":
            return spaces.Discrete(size), _CHOICE
        case "dict":
            return spaces.Dict({f"part{i}": _FLOATS for i in range(size)}), _CHOICE
        case "sequence":
            return spaces.Sequence(_FLOATS), _CHOICE
        case "text":
            return spaces.Text(size, min_length=size // 2, charset="abcdefgh "), _CHOICE
        case "mask":
            parts = {"observation": _FLOATS, "action_mask": spaces.MultiBinary(size)}
            return spaces.Dict(parts), spaces.Discrete(size)
        case "box-action":
            return _FLOATS, spaces.Box(-1, 1, (size,))
        case "multi-action":
            return _FLOATS, spaces.MultiDiscrete([5] * size)
    raise ValueError(f"there is no kind {kind!r}")


class Cheap(gymnasium.Env[Any, Any]):
    """Shows a few random observations in turn, with rewards that vary whatever the action."""

    def __init__(self, kind: str = "box", size: int = 8) -> None:
        self.observation_space, self.action_space = _spaces(kind, size)
        self.observation_space.seed(0)
        options: dict[str, Any] = {"mask": (size, None)} if kind == "sequence" else {}
        shown = [self.observation_space.sample(**options) for _ in range(16)]
        if kind == "mask":
            for observation in shown:
                observation["action_mask"][0] = 1
        self._shown = shown

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._steps = 0
        self._observations = cycle(self._shown)
        return next(self._observations), {}

    def step(self, action: Any) -> Any:
        self._steps += 1
        is_over = self._steps == _EPISODE_STEPS
        return next(self._observations), self._steps % 3 - 1.0, is_over, False, {}
