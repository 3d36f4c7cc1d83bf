"""Converts each part of an observation to the floats that an encoder takes."""

import math
from dataclasses import replace

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pronk.config.model import ModelConfig
from pronk.data.layouts import Layout
from pronk.data.padded import EDGES_PER_NODE
from pronk.data.spaces import Leaf, Spaces
from pronk.data.tensors import Tensors
from pronk.models.encodings import OneHot, TextFeatures, TileCodes
from pronk.models.moments import MomentsGuard, RunningMoments
from pronk.models.sizes import critic_parts, encoder_kinds, input_layouts

# Added to a variance, so that a constant feature stays finite. The floor for pixels is larger,
# (2% of white) squared, so that faint flicker in a static background is not amplified.
_FEATURE_VARIANCE_FLOOR = 1e-8
_PIXEL_VARIANCE_FLOOR = (5 / 255) ** 2
_FLAG_SPAN = 2.0
_MAX_ENCODED_FLOATS = 2**24


class Inputs(nn.Module):
    """Converts the parts that the policy reads to floats. Only `observe` changes the statistics."""

    def __init__(self, config: ModelConfig, spaces: Spaces) -> None:
        super().__init__()
        self.layouts = layouts = input_layouts(config, spaces)
        self.critic_parts = critic_parts(config, spaces)
        kinds = encoder_kinds(config, layouts)
        self._parts = {
            name: _class_of_part(layout, kinds[name])(config, spaces, name, layout)
            for name, layout in layouts.items()
        }
        self.parts = nn.ModuleList(self._parts.values())  # A part's name may not suit a module.
        self.shapes = {name: layout.encoder_shape for name, layout in layouts.items()}
        """The shape of each part's input, without the batch axis. Images are (C, H, W)."""
        self.images = [name for name, layout in layouts.items() if layout.axes]

    def forward(self, observations: Tensors) -> Tensors:
        """Converts `observations` [B, ...] without modifying them."""
        return {name: part.forward(observations[name]) for name, part in self._parts.items()}

    def encoded(self, observations: Tensors) -> Tensors:
        """Turns text and tile codes [T, B, ...] into features, which `forward` takes as well.

        That saves doing so in each of several passes over a batch. A very large part is left alone.
        """
        result = dict(observations)
        for name, part in self._parts.items():
            steps = observations[name].shape[:2]
            is_small = math.prod((*steps, *self.shapes[name])) <= _MAX_ENCODED_FLOATS
            if part.may_be_encoded and part.encoding and is_small:
                result[name] = part.encoding(observations[name].flatten(0, 1)).unflatten(0, steps)
        return result

    def give_pixels_as(self, dtype: torch.dtype) -> None:
        """Outputs pixels that are not standardised in `dtype`, which avoids a float32 copy."""
        for part in self._parts.values():
            if part._max_pixel and part._clip is None:
                part.dtype = dtype

    def observe(self, observations: Tensors, valid: Tensor, ends: Tensor | None = None) -> None:
        """Adds the `valid` [T, B] ones of `observations` [T + 1, B, ...] to the statistics.

        `ends` [T, B] is true where an episode ended.
        """
        ends = torch.zeros_like(valid) if ends is None else ends & valid
        for name, part in self._parts.items():
            part.observe(observations[name][:-1].flatten(0, 1), valid.flatten(), ends)


class _Part(nn.Module):
    """Preprocesses one part: it encodes categories and text, scales pixels, and may standardise.

    The frames of a stack share their statistics.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, config: ModelConfig, spaces: Spaces, name: str, layout: Layout) -> None:
        super().__init__()
        leaf = spaces.observations[name]
        self._axes, self._input_shape = layout.float_axes, layout.shape
        self._stacked = name in spaces.stacked or self._axes.startswith("K")
        self.encoding = _encoding(leaf, layout)
        self._encode = self.encoding.forward if self.encoding else None
        self.may_be_encoded = layout.kind in ("text", "codes") and np.dtype(leaf.dtype).kind != "f"
        """Whether floats that `forward` is given are known to be features already."""
        self._rearranges = bool(self._axes) or len(self._input_shape) != 1
        self._max_pixel = None
        self.dtype = torch.float32
        if self._axes and isinstance(leaf, Box) and leaf.dtype == np.uint8 and not self._encode:
            self._max_pixel = max(1.0, float(leaf.high.max()))
        # Standardised counts of words would make the rarest words the largest inputs.
        standardizes = config.normalize_observations and layout.kind != "text"
        self._clip = config.observation_clip if standardizes else None
        self._frame_limit = config.frame_limit if self._max_pixel else None

        if self._clip is not None:
            shape = tuple(self._arranged(torch.empty(1, *self._input_shape)).shape[1:])
            frame = self._input_shape[self._stacked :]
            self.moments = RunningMoments(frame)
            is_bounded = self._max_pixel or self._encode
            self.guard = None if is_bounded else _guard(leaf, name, math.prod(frame))
            self.register_buffer("offset", torch.zeros(shape))
            self.register_buffer("gain", torch.full(shape, 1 / (self._max_pixel or 1)))

    def forward(self, observations: Tensor) -> Tensor:
        if self._encode and not (self.may_be_encoded and observations.is_floating_point()):
            observations = self._encode(observations)
        inputs = self._arranged(observations).contiguous() if self._rearranges else observations
        floats = inputs.to(self.dtype)
        if self._clip is not None:
            inputs = floats - self.offset if floats is inputs else floats.sub_(self.offset)
            inputs.mul_(self.gain).clamp_(-self._clip, self._clip)
            inputs = _limited(inputs, self._frame_limit) if self._frame_limit else inputs
        else:
            inputs = floats.mul_(1 / self._max_pixel) if self._max_pixel else floats
        # This only relabels the axes: torch's convolutions then run channels-last.
        return inputs.movedim(3, 1) if self._axes else inputs

    @torch.no_grad()
    def observe(self, observations: Tensor, valid: Tensor, ends: Tensor) -> None:
        if self._clip is None:
            return
        if self._encode:
            observations = self._encode(observations)
        frames = observations[:, -1] if self._stacked else observations
        if self.guard:
            self.guard.add(self.moments, frames, valid, ends)
        else:  # Pixels are small whole numbers, for which float32 is exact and twice as fast.
            dtype = torch.float32 if self._max_pixel else torch.float64
            self.moments.add(frames.to(dtype, copy=True), valid)
        floor = (
            _PIXEL_VARIANCE_FLOOR * self._max_pixel**2
            if self._max_pixel
            else _FEATURE_VARIANCE_FLOOR
        )
        gain = (self.moments.variance + floor).rsqrt()
        for buffer, values in ((self.offset, self.moments.mean), (self.gain, gain)):
            buffer.copy_(self._arranged(values.expand(1, *self._input_shape))[0])

    def _arranged(self, observations: Tensor) -> Tensor:
        """An image as [B, H, W, channels], with a stack's frames among the channels."""
        if not self._axes:
            return observations if self._input_shape else observations.unsqueeze(1)
        if self._axes == "KHWC" and not self._encode and observations.shape[4] > 1:
            return torch.cat(observations.unbind(1), dim=3)  # This copies several times faster.
        axes = "B" + self._axes
        order = [axes.index(axis) for axis in "BHWKC" if axis in axes]
        images = observations.permute(order)
        return images.flatten(3) if images.ndim > 3 else images.unsqueeze(3)


class _SetPart(_Part):
    """Preprocesses a `PaddedSet`. All entities share their statistics, and padding stays zero."""

    def __init__(self, config: ModelConfig, spaces: Spaces, name: str, layout: Layout) -> None:
        super().__init__(config, spaces, name, Layout("numbers", (layout.shape[1] - 1,)))

    def forward(self, observations: Tensor) -> Tensor:
        present = (observations[..., :1] > 0).float()
        return torch.cat([present, super().forward(observations[..., 1:]) * present], dim=-1)

    def observe(self, observations: Tensor, valid: Tensor, ends: Tensor) -> None:
        present = (observations[..., 0] > 0) & valid[:, None]
        super().observe(observations[..., 1:].flatten(0, 1), present.flatten(), ends)


class _GraphPart(_SetPart):
    """Preprocesses a `PaddedGraph`, whose nodes and edges are each a set."""

    def __init__(self, config: ModelConfig, spaces: Spaces, name: str, layout: Layout) -> None:
        rows, columns = layout.shape
        without_links = Layout("set", (rows, columns - 2))
        super().__init__(config, spaces, name, without_links)
        self.edges = _SetPart(config, spaces, name, without_links)
        self._nodes = rows // (1 + EDGES_PER_NODE)

    def forward(self, observations: Tensor) -> Tensor:
        nodes = super().forward(observations[:, : self._nodes, :-2])
        edges = self.edges.forward(observations[:, self._nodes :, :-2])
        return torch.cat([torch.cat([nodes, edges], dim=1), observations[..., -2:]], dim=2)

    def observe(self, observations: Tensor, valid: Tensor, ends: Tensor) -> None:
        super().observe(observations[:, : self._nodes, :-2], valid, ends)
        self.edges.observe(observations[:, self._nodes :, :-2], valid, ends)


class _RowsPart(_Part):
    """Preprocesses a table whose rows share their statistics, as they share the encoder."""

    def __init__(self, config: ModelConfig, spaces: Spaces, name: str, layout: Layout) -> None:
        spaces = replace(spaces, stacked=frozenset())  # A stack's frames are its rows.
        super().__init__(config, spaces, name, Layout("numbers", layout.shape[1:]))

    def observe(self, observations: Tensor, valid: Tensor, ends: Tensor) -> None:
        each_row = valid[:, None].expand(observations.shape[:2])
        super().observe(observations.flatten(0, 1), each_row.flatten(), ends)


def _limited(images: Tensor, limit: float) -> Tensor:
    """Scales each channel of `images` [B, H, W, C] down to a root mean square of at most `limit`.

    On a still background, a blank frame is far from the mean in every pixel. Its gradient would
    swamp those of all the other steps in the minibatch.
    """
    sizes = images.square().mean((1, 2), keepdim=True).sqrt()
    return images * (limit / sizes.clamp(min=limit))


def _class_of_part(layout: Layout, encoder: str) -> type[_Part]:
    if layout.kind == "set":
        return _SetPart
    if layout.kind == "graph":
        return _GraphPart
    return _RowsPart if encoder == "rows" else _Part


def _encoding(leaf: Leaf, layout: Layout) -> nn.Module | None:
    """Returns the module that turns a part's whole numbers into features, if it needs one."""
    match layout.kind:
        case "choices":
            return OneHot(leaf)
        case "codes" if isinstance(leaf, Box):
            return TileCodes(leaf, layout)
        case "text":
            return TextFeatures(*layout.shape)
    return None


def _guard(leaf: Leaf, name: str, features: int) -> MomentsGuard | None:
    """Returns an outlier filter for a Box. Features with narrow bounds, like flags, are exempt."""
    if not isinstance(leaf, Box):
        return None
    spans = torch.tensor(leaf.high).double() - torch.tensor(leaf.low).double()
    spans = spans.flatten()[-features:]  # The frames of a stack share their statistics.
    subject = "observations" if name == "observation" else f"observations' part {name!r}"
    return MomentsGuard(subject, features, spans.where(spans <= _FLAG_SPAN, 0.0))
