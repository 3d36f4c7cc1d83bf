"""A test of memory across chunks: a cue is shown once, and asked for `delay` steps later.

python -m benchmarks.solve benchmarks/cue.yaml model.core=gru --seeds 1 2 3
"""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from pronk.data.spaces import Array

CUES = 4


class Cue(gymnasium.Env[Array, int]):
    """A random wait comes first, so cues fall anywhere in a chunk.

    Its episodes only terminate, so it gets no dummy steps, and can tell by counting where an
    actor's chunks end. `info` has `right_across_chunks` only where one ends between cue and answer.
    """

    observation_space: Any = Discrete(CUES + 2)
    action_space: Any = Discrete(CUES)
    _BLANK, _QUESTION = CUES, CUES + 1

    def __init__(self, delay: int = 8, chunk_steps: int = 16, sleep_seconds: float = 0) -> None:
        self._delay, self._chunk_steps, self._sleep_seconds = delay, chunk_steps, sleep_seconds
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue = int(self.np_random.integers(CUES))
        self._shown_at = self._steps + int(self.np_random.integers(self._delay // 2 + 1))
        return self._observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._sleep_seconds:
            time.sleep(self._sleep_seconds)
        asked = self._steps == self._shown_at + self._delay
        right = asked and action == self._cue
        crossed = asked and self._steps // self._chunk_steps != self._shown_at // self._chunk_steps
        self._steps += 1
        info = {"right_across_chunks": right} if crossed else {}
        return self._observe(), float(right), asked, False, info

    def _observe(self) -> Array:
        shown = {self._shown_at: self._cue, self._shown_at + self._delay: self._QUESTION}
        return np.array(shown.get(self._steps, self._BLANK))
