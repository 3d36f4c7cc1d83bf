"""A game that the Nature network learns within a minute. Every tree imports it from this folder."""

from typing import Any

import gymnasium
import numpy as np

_CELLS, _CELL_PIXELS = 7, 12


class Catch(gymnasium.Env[Any, Any]):
    """Move a paddle under a falling ball, for a return of 1. A miss gives -1."""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._row, (self._ball, self._paddle) = 0, self.np_random.integers(_CELLS, size=2)
        return self._screen(), {}

    def step(self, action: Any) -> Any:
        self._row, self._paddle = self._row + 1, min(max(self._paddle + action - 1, 0), _CELLS - 1)
        has_landed = self._row == _CELLS - 1
        reward = has_landed * (1.0 if self._ball == self._paddle else -1.0)
        return self._screen(), reward, has_landed, False, {}

    def _screen(self) -> Any:
        cells = np.zeros((4, _CELLS, _CELL_PIXELS, _CELLS, _CELL_PIXELS), np.uint8)
        cells[:, self._row, 4:8, self._ball, 4:8] = 240
        cells[:, -1, 9:, self._paddle] = 150
        return cells.reshape(4, 84, 84)
