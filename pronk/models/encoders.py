"""Encoders: from a batch of observations to one vector of features for each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from pronk.config.model import Activation, ModelConfig
from pronk.errors import InputError
from pronk.models.layers import ACTIVATIONS, dense, orthogonal
from pronk.spaces import Spaces

_CONVOLUTIONS = {
    "small": ((16, 4, 2), (32, 4, 2), (32, 3, 2)),
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
}
_LAYERS = {"mlp": (64, 64), "small": (256,), "nature": (512,), "resnet": (256,)}

ImageShape = tuple[int, ...]
"""Height, width, channels."""


class Encoder(NamedTuple):
    """A built encoder, with what the heads need to know of it."""

    module: nn.Sequential
    features: int
    activation: Activation


def build_encoder(config: ModelConfig, spaces: Spaces) -> Encoder:
    """The encoder that `config` asks for. It takes images with their channels last."""
    shape = spaces.observation.shape
    if spaces.channel_axis == 0:
        shape = (*shape[1:], shape[0])
    kind = _kind(config, spaces, shape)
    activation = config.activation or ("tanh" if kind == "mlp" else "relu")

    trunk: list[nn.Module] = []
    if kind == "resnet":
        trunk, shape = _resnet(shape, config.resnet_channels, activation)
    elif kind != "mlp":
        trunk, shape = _convolutions(shape, config.convolutions or _CONVOLUTIONS[kind], activation)
    if trunk:
        trunk = [_MoveAxis(3, 1), *trunk, _MoveAxis(1, 3)]

    widths = [math.prod(shape), *(_LAYERS[kind] if config.layers is None else config.layers)]
    module = nn.Sequential(*trunk, nn.Flatten(), *dense(widths, activation))
    return Encoder(module, widths[-1], activation)


def _kind(config: ModelConfig, spaces: Spaces, shape: tuple[int, ...]) -> str:
    side = 0 if spaces.channel_axis is None else min(shape[:2])
    kind: str = config.encoder
    if kind == "auto":
        kind = "nature" if side >= 64 else "small" if side >= 22 or config.convolutions else "mlp"
    if kind != "mlp" and not side:
        raise InputError(
            f"the {kind} encoder needs images with a channel axis, and the observations have shape "
            f"{spaces.observation.shape}; set model.encoder=mlp"
        )
    if config.convolutions and kind not in _CONVOLUTIONS:
        raise InputError(f"model.convolutions is for the small and nature encoders, not {kind}")
    return kind


def _convolutions(
    shape: ImageShape, layers: Sequence[tuple[int, int, int]], activation: Activation
) -> tuple[list[nn.Module], ImageShape]:
    modules: list[nn.Module] = []
    height, width, inputs = shape
    for channels, kernel, stride in layers:
        if kernel > min(height, width):
            raise InputError(
                f"images of {shape[0]}x{shape[1]} are too small for the encoder: a kernel of "
                f"{kernel} meets {height}x{width}; change model.encoder or model.convolutions"
            )
        convolution = orthogonal(nn.Conv2d(inputs, channels, kernel, stride))
        modules += [convolution, ACTIVATIONS[activation]()]
        height, width = ((side - kernel) // stride + 1 for side in (height, width))
        inputs = channels
    return modules, (height, width, inputs)


def _resnet(
    shape: ImageShape, stages: Sequence[int], activation: Activation
) -> tuple[list[nn.Module], ImageShape]:
    """The IMPALA paper's large network (its figure 3), without the LSTM."""
    modules: list[nn.Module] = []
    height, width, inputs = shape
    for channels in stages:
        modules += [
            orthogonal(nn.Conv2d(inputs, channels, 3, padding=1), gain=1.0),
            nn.MaxPool2d(3, stride=2, padding=1),
            _Residual(channels, activation),
            _Residual(channels, activation),
        ]
        height, width, inputs = math.ceil(height / 2), math.ceil(width / 2), channels
    return [*modules, ACTIVATIONS[activation]()], (height, width, inputs)


class _Residual(nn.Module):
    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.ReLU() if activation == "relu" else ACTIVATIONS[activation](),  # Not in place.
            orthogonal(nn.Conv2d(channels, channels, 3, padding=1)),
            ACTIVATIONS[activation](),
            # A quiet branch keeps the sum of six blocks near the scale of their input.
            orthogonal(nn.Conv2d(channels, channels, 3, padding=1), gain=0.25),
        )

    def forward(self, images: Tensor) -> Tensor:
        change: Tensor = self.branch(images)
        return images + change


class _MoveAxis(nn.Module):
    """Relabels the axes and copies nothing: torch's convolutions then run channels-last."""

    def __init__(self, source: int, destination: int) -> None:
        super().__init__()
        self._axes = source, destination

    def forward(self, images: Tensor) -> Tensor:
        return images.movedim(*self._axes)
