"""Initialised layers, from which encoders and heads are put together."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from torch import nn

from pronk.config.model import Activation

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


def orthogonal(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    """Gives `layer` orthogonal weights and no bias to start from."""
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def dense(widths: Sequence[int], activation: Activation) -> list[nn.Module]:
    """Activated linear layers from each of `widths` to the next."""
    return [
        module
        for inputs, outputs in pairwise(widths)
        for module in (orthogonal(nn.Linear(inputs, outputs)), ACTIVATIONS[activation]())
    ]
