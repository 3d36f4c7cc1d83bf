"""A task whose observation is 50,000 floats."""

from typing import Any

import gymnasium
import numpy as np


class Wide(gymnasium.Env[Any, Any]):
    """It pays for naming the sign of the first number."""

    observation_space = gymnasium.spaces.Box(-1, 1, (50_000,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._steps = 0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        reward = float(action == self._is_positive)
        self._steps += 1
        return self._observe(), reward, self._steps == 50, False, {}

    def _observe(self) -> Any:
        numbers = 2 * self.np_random.random(50_000, np.float32) - 1
        self._is_positive = numbers[0] > 0
        return numbers
