"""The built-in action connectors. They change only Box actions."""

from typing import ClassVar

import numpy as np
import torch

from pronk.connectors import outputs
from pronk.data.spaces import Leaf, Spaces
from pronk.data.tensors import Tensors


class ScaleActions:
    """Maps [-1, 1] to each element's bounds. Elements without two finite bounds are unchanged."""

    def __init__(self, spaces: Spaces) -> None:
        self.inputs = outputs.scale_actions(spaces)
        self._affine_maps = {}
        for name, box in outputs.action_boxes(spaces).items():
            low, high = box.low.astype(np.float64), box.high.astype(np.float64)
            bounded = outputs.has_bounds(box)
            floor = np.where(bounded, low, -1.0)
            ceiling = np.where(bounded, high, 1.0)
            self._affine_maps[name] = (
                torch.tensor((ceiling + floor) / 2),
                torch.tensor((ceiling - floor) / 2),
            )

    def __call__(self, actions: Tensors) -> Tensors:
        return {
            n: torch.addcmul(centre, radius, actions[n])
            for n, (centre, radius) in self._affine_maps.items()
        }

    def undone(self, actions: Tensors) -> Tensors:
        """An element whose bounds are equal becomes 0."""
        maps = self._affine_maps.items()
        return {n: ((actions[n] - centre) / radius).nan_to_num() for n, (centre, radius) in maps}


class ClipActions:
    """Keeps each element within its bounds."""

    inputs: ClassVar[dict[str, Leaf]] = {}

    def __init__(self, spaces: Spaces) -> None:
        self._bounds = {
            name: [torch.tensor(bound.astype(np.float64)) for bound in (box.low, box.high)]
            for name, box in outputs.action_boxes(spaces).items()
        }

    def __call__(self, actions: Tensors) -> Tensors:
        return {name: actions[name].double().clamp(*x) for name, x in self._bounds.items()}
