"""Initialised layers, from which encoders and heads are put together."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from pronk.config.model import Activation

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


class Chain(nn.Sequential):
    """Leaves out its layers' hooks, whose upkeep costs an actor more than a small layer does."""

    def forward(self, given: Any) -> Tensor:
        for layer in self._modules.values():
            given = layer.forward(given)
        return given  # type: ignore[no-any-return]


@contextmanager
def trying_out(module: nn.Module) -> Iterator[None]:
    """For calls on made-up inputs, which must leave no mark on a module's statistics or modes."""
    modes = {inner: inner.training for inner in module.modules()}
    module.eval()
    with torch.no_grad():
        yield
    for inner, mode in modes.items():
        inner.training = mode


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
