"""Initialised layers, from which encoders and heads are put together."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from pronk.accel.layers import Tanh
from pronk.config.model import Activation
from pronk.models.sizes import check_parameters

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)

_MAX_QR_OPERATIONS = 2**34  # About a second on one CPU.


ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "tanh": Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


@contextmanager
def trying_out(module: nn.Module) -> Iterator[None]:
    """Puts a module in eval mode without gradients, so that dummy inputs leave it unchanged."""
    modes = {inner: inner.training for inner in module.modules()}
    module.eval()
    with torch.no_grad():
        yield
    for inner, mode in modes.items():
        inner.training = mode


def orthogonal(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    """Initialises `layer` with orthogonal weights and a zero bias, and returns it."""
    fill_orthogonal(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def fill_orthogonal(weight: Tensor, gain: float = 1.0) -> None:
    """Fills `weight` orthogonally, or with normal values of that scale if QR would be slow."""
    short, long = sorted((len(weight), weight[0].numel()))
    if long * short**2 > _MAX_QR_OPERATIONS:
        nn.init.normal_(weight, std=gain / math.sqrt(long))
    else:
        nn.init.orthogonal_(weight, gain)


def hidden_weights(module: nn.Module) -> list[str]:
    """The names of all matrices and kernels but those of layers called `head.output`."""
    return [
        f"{name}.weight"
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and not name.endswith("head.output")
    ]


def dense(
    widths: Sequence[int],
    activation: Activation,
    linear: type[nn.Linear] = nn.Linear,
    *,
    layer_norm: bool = False,
) -> list[nn.Module]:
    """Returns linear layers from each of `widths` to the next, each followed by an activation."""
    check_dense(widths)
    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layer = orthogonal(linear(inputs, outputs), gain=1.0 if layer_norm else math.sqrt(2))
        if layer_norm and not modules:  # Without a bias, normalising would hide the inputs' size.
            nn.init.uniform_(layer.bias, -(inputs**-0.5), inputs**-0.5)
        modules.append(layer)
        if layer_norm:
            modules.append(nn.LayerNorm(outputs, elementwise_affine=False))
        modules.append(ACTIVATIONS[activation]())
    return modules


def check_dense(widths: Sequence[int]) -> None:
    """Refuses oversized layers that `NetworkSize` can't foresee, as after a user's encoder."""
    check_parameters(
        sum(inputs * outputs for inputs, outputs in pairwise(widths)),
        f"use narrower layers between {widths[0]:,} features and {widths[-1]:,} outputs",
    )
