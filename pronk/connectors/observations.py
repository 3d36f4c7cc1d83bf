"""The built-in connectors from the environment to the model."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn import functional

from pronk.config.section import LARGEST_FLOAT32, Count, Positive
from pronk.connectors.interface import Context
from pronk.errors import InputError, suggest
from pronk.models.one_hot import OneHot
from pronk.spaces import MASK, Spaces, check_elements, is_choice, shape_of, width_of
from pronk.tensors import Tensors, cleared

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


class FrameStack:
    """Puts a new first axis of recent frames on each part, oldest first; choices as one-hots."""

    stacks = True
    """Chunks then carry each frame once."""

    def __init__(self, spaces: Spaces, frames: Count = 4, parts: list[str] | None = None) -> None:
        self._frames = frames
        self._one_hots: dict[str, OneHot] = {}
        self.outputs = {}
        names = _chosen(spaces, parts, "that is not a stack yet", lambda _: True)
        elements = frames * sum(width_of(spaces.observations[name]) for name in names)
        check_elements(elements, f"a stack of {frames:,} frames", "lower `frames`")
        for name in names:
            leaf = spaces.observations[name]
            shape, dtype = shape_of(leaf), leaf.dtype
            if is_choice(leaf):
                self._one_hots[name] = OneHot(leaf)
                shape, dtype = (self._one_hots[name].width,), np.dtype(np.float32)
            low, high = (leaf.low, leaf.high) if isinstance(leaf, Box) else (0, 1)
            bounds = (np.full((frames, *shape), x, dtype) for x in (low, high))
            self.outputs[name] = _with_zero(*bounds)

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        for name in self.outputs:
            frame = observations[name]
            frame = (self._one_hots[name](frame) if name in self._one_hots else frame).unsqueeze(1)
            if name not in context.memory:
                context.memory[name] = torch.zeros_like(frame).repeat_interleave(self._frames, 1)
            context.memory[name] = torch.cat([context.memory[name][:, 1:], frame], dim=1)
        return dict(context.memory)


class Resize:
    """Makes each image `size` pixels square, or [height, width], by the mean over each area."""

    def __init__(
        self, spaces: Spaces, size: Count | tuple[Count, Count] = 84, parts: list[str] | None = None
    ) -> None:
        self._size = size if isinstance(size, tuple) else (size, size)
        names = _chosen(spaces, parts, "that is one image", spaces.image_axes)
        self._axes = {name: spaces.image_axes(name) or "" for name in names}
        shapes = {}
        for name, axes in self._axes.items():
            sizes = dict(zip(axes, spaces.frame_shape(name), strict=True))
            sizes["H"], sizes["W"] = self._size
            shapes[name] = tuple(sizes.values())
        check_elements(sum(map(math.prod, shapes.values())), "its output", "lower `size`")
        self.outputs = {name: _reshaped(spaces, name, shape) for name, shape in shapes.items()}

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        resized = {}
        for name, axes in self._axes.items():
            images = observations[name].movedim(3, 1) if axes == "HWC" else observations[name]
            means = functional.adaptive_avg_pool2d(images.float(), self._size)
            resized[name] = _like(means.movedim(1, 3) if axes == "HWC" else means, images)
        return resized


class Grayscale:
    """Turns each RGB image into one channel of its brightness."""

    def __init__(self, spaces: Spaces, parts: list[str] | None = None) -> None:
        def channel_axis(name: str) -> int | None:
            axis = (spaces.image_axes(name) or "").find("C")
            return axis + 1 if axis >= 0 and spaces.frame_shape(name)[axis] == 3 else None

        names = _chosen(spaces, parts, "that is one RGB image", channel_axis)
        self._axes = {name: channel_axis(name) or 0 for name in names}
        self.outputs = {}
        for name, axis in self._axes.items():
            shape = [1 if i == axis else size for i, size in enumerate(spaces.frame_shape(name), 1)]
            self.outputs[name] = _reshaped(spaces, name, tuple(shape))

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        grey = {}
        for name, axis in self._axes.items():
            images = observations[name]
            brightness = images.movedim(axis, -1).float() @ torch.tensor(_LUMA)
            grey[name] = _like(brightness.unsqueeze(axis), images)
        return grey


class PreviousAction:
    """Adds the part `previous_action`: choices as one-hots, and the rest as they were sampled."""

    def __init__(self, spaces: Spaces) -> None:
        self._one_hots = {
            name: OneHot(leaf, from_zero=True)
            for name, leaf in spaces.actions.items()
            if is_choice(leaf)
        }
        numbers = sum(math.prod(shape_of(x)) for x in spaces.actions.values() if not is_choice(x))
        self.outputs = _new(spaces, "previous_action", (int(spaces.choices.sum()) + numbers,))

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        features = [
            self._one_hots[name](x) if name in self._one_hots else x.float().unsqueeze(1).flatten(1)
            for name, x in context.action.items()
        ]
        return cleared({"previous_action": torch.cat(features, dim=1)}, context.start)


class PreviousReward:
    """Adds the part `previous_reward`, within plus or minus `limit` if that is given."""

    def __init__(self, spaces: Spaces, limit: Positive | None = None) -> None:
        self._limit = min(limit or math.inf, LARGEST_FLOAT32)
        self.outputs = _new(spaces, "previous_reward", ())

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        return {"previous_reward": context.reward.clamp(-self._limit, self._limit)}


def _chosen(
    spaces: Spaces, parts: Sequence[str] | None, what: str, fits: Callable[[str], object]
) -> Sequence[str]:
    """The parts that were asked for, or else all that fit."""
    fitting = [n for n in spaces.observations if n not in (MASK, *spaces.stacked) and fits(n)]
    for name in parts or ():
        if name not in fitting:
            raise InputError(f"there is no part {name!r} {what}{suggest(name, fitting)}")
    if not fitting:
        raise InputError(f"the observations have no part {what}")
    return parts or fitting


def _new(spaces: Spaces, name: str, shape: tuple[int, ...]) -> dict[str, Box]:
    if name in spaces.observations:
        raise InputError(f"the observations have a part {name!r} already")
    return {name: Box(-np.inf, np.inf, shape)}


def _with_zero(low: np.ndarray, high: np.ndarray) -> Box:
    zero = np.zeros_like(low)
    return Box(np.minimum(low, zero), np.maximum(high, zero), dtype=low.dtype.type)


def _reshaped(spaces: Spaces, name: str, shape: tuple[int, ...]) -> Box:
    box = spaces.observations[name]
    assert isinstance(box, Box)
    return Box(
        np.full(shape, box.low.min()), np.full(shape, box.high.max()), dtype=box.low.dtype.type
    )


def _like(values: Tensor, original: Tensor) -> Tensor:
    return (values if original.is_floating_point() else values.round()).to(original.dtype)
