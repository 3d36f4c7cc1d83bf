"""The spaces that Pronk trains on, and how a sampled action becomes an environment's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import NDArray

from pronk.errors import InputError

Array = NDArray[Any]

_MOST_CHANNELS = 16


@dataclass(frozen=True)
class Spaces:
    """What one environment observes and accepts."""

    observation: Box
    action: Box | Discrete
    stacked: bool = False
    """Whether an observation's first axis is a stack of recent frames, zeroed at a reset."""

    @classmethod
    def checked(cls, observation: Space[Any], action: Space[Any], stacked: bool = False) -> Self:
        """Takes any Gymnasium spaces, and refuses by name those that Pronk can't train on."""
        if not isinstance(observation, Box):
            kind = type(observation).__name__
            raise InputError(f"the observation space is a {kind}, and Pronk takes only a Box")
        if not isinstance(action, Box | Discrete):
            kind = type(action).__name__
            raise InputError(f"the action space is a {kind}, and Pronk takes a Discrete or a Box")
        return cls(observation, action, stacked)

    @property
    def channel_axis(self) -> int | None:
        """For an image, 0 or 2: the axis of its channels. Otherwise None."""
        if len(self.observation.shape) != 3:
            return None
        first, _, last = self.observation.shape
        if self.stacked:
            return 0
        if min(first, last) > _MOST_CHANNELS:
            return None
        return 0 if first < last else 2

    def __str__(self) -> str:
        return " ".join(f"{self.observation} observations and {self.action} actions".split())


def action_decoder(space: Box | Discrete) -> Callable[[Array], Array]:
    """Returns the function from a batch of sampled actions to actions that `space` contains.

    A Box's elements with both bounds are sampled on a scale where the bounds are -1 and 1, and the
    others on their own scale. All are then clipped.
    """
    if isinstance(space, Discrete):
        return lambda sampled: (sampled + space.start).astype(space.dtype, copy=False)

    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    # Some environments spell "unbounded" as the largest float32.
    bounded = np.maximum(np.abs(low), np.abs(high)) < 1e30
    bounded &= space.bounded_below & space.bounded_above
    floor, ceiling = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
    centre, radius = (ceiling + floor) / 2, (ceiling - floor) / 2
    whole = not np.issubdtype(space.dtype, np.floating)

    def decode(sampled: Array) -> Array:
        actions = centre + radius * sampled.reshape(-1, *space.shape)
        clipped: Array = np.clip(actions.round() if whole else actions, low, high)
        return clipped.astype(space.dtype)

    return decode
