"""Finds out whether an environment's steps are so short that its images hardly change in one."""

from collections import deque

import numpy as np

from pronk.data.nesting import Parts
from pronk.data.spaces import Array, Spaces

_SPAN = 8
_MOST_SHARE_OF_A_FINE_STEP = 0.35
"""A change that goes on at a steady rate has an eighth. One that soon leaves no overlap has all."""


class Motion:
    """Compares the first environment's images with those of one step and of `_SPAN` steps ago."""

    def __init__(self, spaces: Spaces) -> None:
        self._names = [name for name in spaces.observations if spaces.image_axes(name)]
        self._recent: deque[Array] = deque(maxlen=_SPAN + 1)
        self._in_a_step = self._in_the_span = 0.0

    @property
    def is_fine(self) -> bool:
        return self._in_a_step < _MOST_SHARE_OF_A_FINE_STEP * self._in_the_span

    def add(self, observations: Parts, *, is_start: bool) -> None:
        if not self._names:
            return
        if is_start:
            self._recent.clear()
        pixels = [observations[name][0].ravel() for name in self._names]
        self._recent.append(now := np.concatenate(pixels, dtype=np.float32))
        if len(self._recent) > _SPAN:
            self._in_a_step += float(np.abs(now - self._recent[-2]).sum())
            self._in_the_span += float(np.abs(now - self._recent[0]).sum())
