"""Convolutional stacks, from images [B, C, H, W] to features [B, F]."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pronk.accel.tracer import is_tracing
from pronk.config.model import Activation
from pronk.models.changed_patches import convolve_changes
from pronk.models.layers import ACTIVATIONS, Chain, has_hooks, orthogonal
from pronk.models.sizes import CONVOLUTIONS as CONVOLUTIONS

_FLOATS_IN_CACHE = 2**21


def plain_stack(
    shape: tuple[int, ...], layers: Sequence[tuple[int, int, int]], activation: Activation
) -> Chain:
    """Builds a CNN for images of `shape`. Each of `layers` is (channels, kernel, stride)."""
    modules: list[nn.Module] = []
    inputs = shape[0]
    for channels, kernel, stride in layers:
        convolution = _convolution(inputs, channels, kernel, stride)
        modules += [convolution, ACTIVATIONS[activation]()]
        inputs = channels
    return PlainStack(*modules, FlattenImage())


def resnet_stack(inputs: int, stages: Sequence[int], activation: Activation) -> Chain:
    """The IMPALA paper's large network (its figure 3), up to its dense layer."""
    modules: list[nn.Module] = []
    for channels in stages:
        modules += [
            _convolution(inputs, channels, 3, padding=1, gain=1.0),
            nn.MaxPool2d(3, stride=2, padding=1),
            _Residual(channels, activation),
            _Residual(channels, activation),
        ]
        inputs = channels
    return InPieces(*modules, ACTIVATIONS[activation](), FlattenImage())


def _convolution(
    inputs: int, channels: int, kernel: int, stride: int = 1, padding: int = 0, gain: float = 2**0.5
) -> nn.Conv2d:
    layer = orthogonal(Convolution(inputs, channels, kernel, stride, padding), gain)
    layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last)
    return layer


class Convolution(nn.Conv2d):
    """An `nn.Conv2d` that trains faster on a CPU, by space-to-depth along the width.

    Each `stride` neighbouring pixels become one pixel with all their channels, which the kernel
    then passes with a stride of 1. In channels-last order, that copies neither images nor weights.
    """

    def forward(self, images: Tensor) -> Tensor:
        stride = self.stride[1]
        if (
            stride == 1
            or not (torch.is_grad_enabled() and images.is_cpu)
            or is_tracing()
            or images.shape[3] % stride
            or self.kernel_size[1] % stride
            or any(self.padding)
        ):
            return super().forward(images)
        images, kernel = (_columns_to_depth(x, stride) for x in (images, self.weight))
        return nn.functional.conv2d(images, kernel, self.bias, (self.stride[0], 1))


def _columns_to_depth(images: Tensor, count: int) -> Tensor:
    """Turns [B, C, H, W] into [B, count * C, H, W / count]."""
    return torch.unflatten(images.movedim(1, 3), 2, (-1, count)).flatten(3).movedim(3, 1)


class InPieces(Chain):
    """A `Chain` that splits a large training batch on a CPU, so that activations stay in cache."""

    def forward(self, given: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and given.is_cpu) or given.numel() <= _FLOATS_IN_CACHE:
            return super().forward(given)
        pieces = given.split(max(1, _FLOATS_IN_CACHE // given[0].numel()))
        return torch.cat([Chain.forward(self, piece) for piece in pieces])


class PlainStack(InPieces):
    """Unpadded convolutions, each with its activation, and then a `FlattenImage`."""

    def forward(self, given: Tensor) -> Tensor:
        layers: list[Any] = [*self]
        if any(map(has_hooks, layers)):  # Hooks must see whole images, and may set the weights.
            return super().forward(given)
        features = convolve_changes(given, layers[:-1:2], layers[1::2])
        return super().forward(given) if features is None else features


class FlattenImage(nn.Module):
    """Flattens images in channels-last order, which is their memory order, to avoid a copy."""

    def forward(self, images: Tensor) -> Tensor:
        return images.movedim(1, 3).flatten(1)


class _Residual(nn.Module):
    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.ReLU() if activation == "relu" else ACTIVATIONS[activation](),  # Not in place.
            _convolution(channels, channels, 3, padding=1),
            ACTIVATIONS[activation](),
            # A small gain keeps the sum of six blocks near the scale of their input.
            _convolution(channels, channels, 3, padding=1, gain=0.25),
        )

    def forward(self, images: Tensor) -> Tensor:
        change: Tensor = self.branch(images)
        return images + change
