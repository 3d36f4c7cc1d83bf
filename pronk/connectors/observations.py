"""The built-in observation connectors."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pronk.config.section import LARGEST_FLOAT32, Count, Positive
from pronk.connectors import outputs
from pronk.connectors.interface import Context
from pronk.data.spaces import Spaces, is_choice
from pronk.data.tensors import Tensors, cleared
from pronk.models.encodings import OneHot

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


class FrameStack:
    """Stacks recent frames on a new first axis, oldest first. Discrete parts become one-hots."""

    def __init__(
        self, spaces: Spaces, frames: Count = 4, parts: list[str] | None = None, every: Count = 1
    ) -> None:
        """The frames are `every` steps apart."""
        self.stacks = every == 1
        """Marks the outputs as stacks of consecutive frames, of which chunks store each once."""
        self._every = every
        self._frames = (frames - 1) * every + 1
        self.outputs = outputs.frame_stack(spaces, frames, parts, every)
        self._one_hots = {
            name: OneHot(spaces.observations[name])
            for name in self.outputs
            if is_choice(spaces.observations[name])
        }

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        for name in self.outputs:
            frame = observations[name]
            frame = (self._one_hots[name](frame) if name in self._one_hots else frame).unsqueeze(1)
            if name not in context.memory:
                context.memory[name] = torch.zeros_like(frame).repeat_interleave(self._frames, 1)
            context.memory[name] = torch.cat([context.memory[name][:, 1:], frame], dim=1)
        return {name: x[:, :: self._every] for name, x in context.memory.items()}


class Resize:
    """Resizes each image to `size` pixels square, or to [height, width], by area averaging."""

    def __init__(
        self, spaces: Spaces, size: Count | tuple[Count, Count] = 84, parts: list[str] | None = None
    ) -> None:
        self._size = size if isinstance(size, tuple) else (size, size)
        self.outputs = outputs.resize(spaces, size, parts)
        self._axes = {name: spaces.image_axes(name) for name in self.outputs}

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        resized = {}
        for name, axes in self._axes.items():
            images = observations[name].movedim(3, 1) if axes == "HWC" else observations[name]
            means = functional.adaptive_avg_pool2d(images.float(), self._size)
            resized[name] = _cast_like(means.movedim(1, 3) if axes == "HWC" else means, images)
        return resized


class Grayscale:
    """Turns each RGB image into one channel of its brightness."""

    def __init__(self, spaces: Spaces, parts: list[str] | None = None) -> None:
        self.outputs = outputs.grayscale(spaces, parts)
        self._axes = {name: 1 + outputs.channel_axis(spaces, name) for name in self.outputs}

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        grey = {}
        for name, axis in self._axes.items():
            images = observations[name]
            brightness = images.movedim(axis, -1).float() @ torch.tensor(_LUMA)
            grey[name] = _cast_like(brightness.unsqueeze(axis), images)
        return grey


class PreviousAction:
    """Adds the part `previous_action`, as it was sampled, with discrete actions as one-hots."""

    def __init__(self, spaces: Spaces) -> None:
        self._one_hots = {
            name: OneHot(leaf, from_zero=True)
            for name, leaf in spaces.actions.items()
            if is_choice(leaf)
        }
        self.outputs = outputs.previous_action(spaces)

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
        self.outputs = outputs.previous_reward(spaces)

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        return {"previous_reward": context.reward.clamp(-self._limit, self._limit)}


def _cast_like(values: Tensor, original: Tensor) -> Tensor:
    return (values if original.is_floating_point() else values.round()).to(original.dtype)
