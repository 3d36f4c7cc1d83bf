"""Convolves consecutive frames only where they have changed, which trains faster on a CPU.

Most of a game's screen stays the same from one step to the next, and so do the features there. Each
layer's output is kept as a table of feature vectors, in which an unchanged position shares the row
of the step before. The features and gradients are the plain convolutions', apart from rounding.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pronk.accel.recording import is_eager
from pronk.data.spaces import Array

# The time to compare a pixel, and to gather an element of a patch, in a convolution's products.
_COMPARISON_COST, _GATHERING_COST = 15, 25
# Small batches take less time than finding their changes, and large ones' patches too much memory.
_MIN_FLOATS, _MAX_FLOATS = 2**18, 2**25

_envs: ContextVar[int] = ContextVar("envs", default=0)


@contextmanager
def consecutive_steps(envs: int) -> Iterator[None]:
    """Says that the images encoded in the block are time-major steps of `envs` environments."""
    token = _envs.set(envs)
    try:
        yield
    finally:
        _envs.reset(token)


def convolve_changes(
    images: Tensor, convolutions: Sequence[nn.Conv2d], activations: Sequence[nn.Module]
) -> Tensor | None:
    """Returns flat channels-last features, or None if the plain convolutions should run instead.

    The convolutions must have no padding.
    """
    if not (_are_suitable(images) and convolutions):
        return None
    pixels = images.movedim(1, 3).contiguous()
    steps = pixels.unflatten(0, (-1, _envs.get())).numpy()
    # One step is enough to rule out a camera that moves.
    last_changes = [x[1:] for x in _changes(steps[-2:], convolutions)]
    if not _saves_time(images, last_changes, convolutions):
        return None
    changes = _changes(steps, convolutions)
    if not _saves_time(images, changes, convolutions):
        return None

    table = pixels
    rows = None
    for changed, layer, activation in zip(changes, convolutions, activations, strict=True):
        if rows is None:
            patches = _pixel_patches(pixels, changed, layer)
        else:
            windows = _windows(changed, rows.shape[2:], layer.kernel_size, layer.stride)
            patches = _joined(table, rows.ravel()[windows])
        kernel = layer.weight.movedim(1, 3).flatten(1)
        table = activation(functional.linear(patches, kernel, layer.bias))
        # Rows are numbered in time order, so the largest so far is that of the latest change.
        rows = np.zeros(changed.shape, np.int64)
        rows[changed] = np.arange(len(table))
        np.maximum.accumulate(rows, out=rows)
    assert rows is not None
    return _joined(table, rows.reshape(len(images), -1))


def _are_suitable(images: Tensor) -> bool:
    return (
        is_eager()
        and 0 < _envs.get() < len(images)
        and _MIN_FLOATS <= images.numel() <= _MAX_FLOATS
        and images.is_cpu
        and images.dtype == torch.float32
        and not (images.requires_grad or torch.is_autocast_enabled("cpu"))
    )


def _saves_time(images: Tensor, changes: Sequence[Array], layers: Sequence[nn.Conv2d]) -> bool:
    saved = -_COMPARISON_COST * images[0].numel()
    for changed, layer in zip(changes, layers, strict=True):
        elements = changed[0, 0].size * layer.weight[0].numel()
        share = changed.mean()
        saved += elements * ((1 - share) * layer.out_channels - share * _GATHERING_COST)
    return bool(saved > 0)


def _changes(steps: Array, convolutions: Sequence[nn.Conv2d]) -> list[Array]:
    """Returns [T, B, H, W] for each layer: whether each window differs from the step before's.

    `steps` is [T, B, H, W, C]. All of the first step counts as changed.
    """
    changed = np.ones(steps.shape, bool)
    changes = []
    np.not_equal(steps[1:], steps[:-1], out=changed[1:])
    for layer in convolutions:
        (height, width), (down, across) = layer.kernel_size, layer.stride
        changed = _any_in_windows(changed, 2, height, down)
        if changed.ndim == steps.ndim:  # Joining the channels is slow, so it is done on fewer rows.
            changed = reduce(np.logical_or, np.moveaxis(changed, -1, 0))
        changed = _any_in_windows(changed, 3, width, across)
        changes.append(changed)
    return changes


def _any_in_windows(flags: Array, axis: int, size: int, stride: int) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(flags, size, axis)
    strided = windows[(*[slice(None)] * axis, slice(None, None, stride))]
    found: Array = reduce(np.logical_or, np.moveaxis(strided, -1, 0))
    return found


def _windows(
    changed: Array, grid: Sequence[int], kernel: Sequence[int], stride: Sequence[int]
) -> Array:
    """Returns the flat indexes of each changed window's cells, in images of the size `grid`."""
    (height, width), (down, across) = grid, stride
    image, y, x = np.nonzero(changed.reshape(-1, *changed.shape[2:]))
    corners = (image * height + y * down) * width + x * across
    offsets = np.arange(kernel[0])[:, None] * width + np.arange(kernel[1])
    indexes: Array = corners[:, None] + offsets.ravel()
    return indexes


def _pixel_patches(pixels: Tensor, changed: Array, layer: nn.Conv2d) -> Tensor:
    """Gathers runs of neighbouring pixels, which is faster than gathering them singly."""
    _, height, width, channels = pixels.shape
    run = math.gcd(width, layer.kernel_size[1], layer.stride[1])
    sizes = ((x[0], x[1] // run) for x in ((height, width), layer.kernel_size, layer.stride))
    return _joined(pixels.view(-1, run * channels), _windows(changed, *sizes))


def _joined(table: Tensor, rows: Array) -> Tensor:
    """Joins the rows [N, K] of a table [R, C] into [N, K * C]."""
    return table.index_select(0, torch.from_numpy(rows).view(-1)).view(len(rows), -1)
