"""Torch operations that have no ONNX operator, written in terms of those that have one.

Torch has such a table too, but using it imports SymPy, which takes longer than Pronk's start-up.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _padded(x: Tensor, sizes: Sequence[int], dim: int, start: int) -> Tensor:
    dim %= len(sizes)
    start = start % sizes[dim] if start < 0 else start
    widths = [0, 0] * (len(sizes) - 1 - dim) + [start, sizes[dim] - start - x.shape[dim]]
    return functional.pad(x, widths)


def _layer_norm(x: Tensor, shape: Any, weight: None, bias: None, eps: float) -> tuple[Tensor, ...]:
    mean = x.mean(-1, keepdim=True)
    centred = x - mean
    gain = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
    return centred * gain, mean, gain


def _layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: Any, mean: Tensor, gain: Tensor, *_: Any
) -> tuple[Tensor]:
    normal = (x - mean) * gain
    along = normal * (gradient * normal).mean(-1, keepdim=True)
    return (gain * (gradient - gradient.mean(-1, keepdim=True) - along),)


def _gelu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    density = (-0.5 * x.square()).exp() / math.sqrt(2 * math.pi)
    return gradient * (0.5 * (1 + (x / math.sqrt(2)).erf()) + x * density)


def _huber(x: Tensor, target: Tensor, reduction: int, delta: float = 1.0) -> Tensor:
    distance = (x - target).abs()
    inner = distance.clamp(max=delta)
    return inner * (distance - 0.5 * inner)


def _index_add(x: Tensor, dim: int, index: Tensor, given: Tensor) -> Tensor:
    shape = [-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
    return x.scatter_add(dim, index.view(shape).expand_as(given), given)


def _average_pool(images: Tensor, size: Sequence[int]) -> Tensor:
    rows, columns = (
        functional.adaptive_avg_pool1d(torch.eye(old), new)
        for old, new in zip(images.shape[-2:], size, strict=True)
    )
    return ((images @ columns).mT @ rows).mT


def _nan_to_num(x: Tensor) -> Tensor:
    largest = torch.finfo(x.dtype).max
    return x.where(x == x, 0).clamp(-largest, largest)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "rsub": lambda a, b: -a + b,
    "ne": lambda a, b: ~(a == b),
    "floor_divide": lambda a, b: ((a - a % b) / b).round(),
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "expm1": lambda x: x.double().exp() - 1,
    "log1p": lambda x: (x.double() + 1).log(),
    "log10": lambda x: x.double().log() / math.log(10),
    "clamp_min": lambda x, least: x.clamp(min=least),
    "nan_to_num": _nan_to_num,
    "addcmul": lambda x, a, b, value=1: x + a * (b if value == 1 else value * b),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "max": lambda x, dim: (x.amax(dim), x.argmax(dim)),
    "linalg_vector_norm": lambda x, order=2: x.square().sum().sqrt(),
    "dot": lambda a, b: (a * b).sum(),
    "index_add": _index_add,
    "_adaptive_avg_pool2d": _average_pool,
    "silu": lambda x: x * x.sigmoid(),
    "native_layer_norm": _layer_norm,
    "huber_loss": _huber,
    # In the rest, `g` is the gradient of the output `y`.
    "tanh_backward": lambda g, y: g - g * y.square(),
    "sigmoid_backward": lambda g, y: g * (y - y.square()),
    "threshold_backward": lambda g, x, threshold: g * (x > threshold),
    "elu_backward": lambda g, *others: g * others[-1].clamp(max=0).exp(),
    "gelu_backward": _gelu_backward,
    "silu_backward": lambda g, x: g * x.sigmoid() * (1 + x * (-x).sigmoid()),
    "_softmax_backward_data": lambda g, y, dim, _: y * (g - (g * y).sum(dim, keepdim=True)),
    "_log_softmax_backward_data": lambda g, y, dim, _: g - y.exp() * g.sum(dim, keepdim=True),
    "native_layer_norm_backward": _layer_norm_backward,
    "huber_loss_backward": lambda g, x, target, _, delta: g * (x - target).clamp(-delta, delta),
    "slice_backward": lambda g, sizes, dim, start, end, step: _padded(g, sizes, dim, start),
    "select_backward": lambda g, sizes, dim, index: _padded(g.unsqueeze(dim), sizes, dim, index),
}
"""The functions by the operation's name. They cover the arguments that Pronk's modules give."""
