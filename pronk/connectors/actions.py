"""The built-in action connectors. They change only Box actions."""

from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box

from pronk.data.spaces import Leaf, Spaces
from pronk.data.tensors import Tensors

# Some environments spell "unbounded" as the largest float32.
_EFFECTIVELY_INFINITE = 1e30


class ScaleActions:
    """Maps [-1, 1] to each element's bounds. Elements without two finite bounds are unchanged."""

    def __init__(self, spaces: Spaces) -> None:
        self.inputs = {}
        self._affine_maps = {}
        for name, box in _boxes(spaces).items():
            low, high = box.low.astype(np.float64), box.high.astype(np.float64)
            bounded = np.maximum(np.abs(low), np.abs(high)) < _EFFECTIVELY_INFINITE
            bounded &= box.bounded_below & box.bounded_above
            floor, ceiling = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
            self._affine_maps[name] = (
                torch.tensor((ceiling + floor) / 2),
                torch.tensor((ceiling - floor) / 2),
            )
            bounds = np.where(bounded, -1.0, low), np.where(bounded, 1.0, high)
            self.inputs[name] = Box(*bounds, dtype=np.float64)

    def __call__(self, actions: Tensors) -> Tensors:
        return {
            n: torch.addcmul(centre, radius, actions[n])
            for n, (centre, radius) in self._affine_maps.items()
        }


class ClipActions:
    """Keeps each element within its bounds."""

    inputs: ClassVar[dict[str, Leaf]] = {}

    def __init__(self, spaces: Spaces) -> None:
        self._bounds = {
            name: [torch.tensor(bound.astype(np.float64)) for bound in (box.low, box.high)]
            for name, box in _boxes(spaces).items()
        }

    def __call__(self, actions: Tensors) -> Tensors:
        return {name: actions[name].double().clamp(*x) for name, x in self._bounds.items()}


def _boxes(spaces: Spaces) -> dict[str, Box]:
    return {name: leaf for name, leaf in spaces.actions.items() if isinstance(leaf, Box)}
