"""How the network reads each part of an observation: as numbers, pixels, tile codes and so on."""

import math
from typing import Literal, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from pronk.data.padded import PaddedGraph, PaddedSet, PaddedText
from pronk.data.spaces import (
    MAX_CHANNELS,
    MIN_IMAGE_SIDE,
    Leaf,
    Spaces,
    axes_of_image,
    is_choice,
    shape_of,
    width_of,
)

MAX_CODES = 256
_MAX_ONE_HOT_WIDTH = 48
_FEW_CODES = 64
_MAX_CELLS = 2048
_TEXT_FEATURES = 256, 4096


class Layout(NamedTuple):
    """How one part is turned into floats."""

    kind: Literal["numbers", "choices", "codes", "text", "set", "graph"]
    shape: tuple[int, ...]
    """The shape of those floats."""
    axes: str = ""
    """For an image or a grid, a letter for each axis of the observation.

    H and W are the height and width, C the channels, and K the frames of a stack.
    """

    @property
    def float_axes(self) -> str:
        """The axes of the floats. A grid's channels become each cell's features, which are last."""
        return self.axes.replace("C", "") + "C" if self.kind == "codes" else self.axes

    @property
    def encoder_shape(self) -> tuple[int, ...]:
        """The shape in which an encoder gets the part. Images and grids are (C, H, W)."""
        if not self.axes:
            return self.shape or (1,)
        height, width = (self.shape[self.float_axes.index(axis)] for axis in "HW")
        return math.prod(self.shape) // (height * width), height, width

    @property
    def is_large_image(self) -> bool:
        """Whether it is large enough for strided convolutions, unlike a board or a table."""
        return bool(self.axes) and min(self.encoder_shape[1:]) >= MIN_IMAGE_SIDE


def layout_of(spaces: Spaces, name: str, detect: bool) -> Layout:
    """Returns a part's layout. `detect` allows grids of codes and 4-D stacks of frames."""
    leaf = spaces.observations[name]
    shape = shape_of(leaf)
    if is_choice(leaf):
        return Layout("choices", (width_of(leaf),))
    if isinstance(leaf, PaddedText):
        return Layout("text", (int(np.clip(4 * shape[0], *_TEXT_FEATURES)),))
    if isinstance(leaf, PaddedSet):
        return Layout("set", shape)
    if isinstance(leaf, PaddedGraph):
        return Layout("graph", shape)
    stack = "K" if name in spaces.stacked else ""
    frame = spaces.image_axes(name)
    axes = stack + frame if frame else ""
    if not (detect and isinstance(leaf, Box)):
        return Layout("numbers", shape, axes)
    if len(shape) == 4 and not stack:
        axes = _axes_of_stack(shape)
    grid = stack + "HW" if len(shape) == len(stack) + 2 else axes
    given = spaces.env.parts().observations.get(name)
    is_resized = given is not None and shape_of(given) != spaces.frame_shape(name)
    if grid and not is_resized:
        sizes = dict(zip(grid, shape, strict=True))
        if _holds_codes(leaf, sizes):
            features = features_per_cell(sizes.pop("C", 1), code_count(leaf))
            return Layout("codes", (*sizes.values(), features), grid)
    return Layout("numbers", shape, axes)


def has_pixels(spaces: Spaces, detect: bool) -> bool:
    """Returns whether some part is an image, as opposed to a grid of codes."""
    layouts = (layout_of(spaces, name, detect) for name in spaces.observations)
    return any(layout.axes and layout.kind == "numbers" for layout in layouts)


def code_count(leaf: Leaf) -> int:
    """Returns how many values the bounds of an integer Box allow."""
    assert isinstance(leaf, Box)
    return int(leaf.high.max()) - int(leaf.low.min()) + 1


def fits_one_hots(channels: int, codes: int) -> bool:
    return channels * codes <= _MAX_ONE_HOT_WIDTH


def features_per_cell(channels: int, codes: int) -> int:
    """The width of a cell's one-hots, or else of its random code vector and its values."""
    if fits_one_hots(channels, codes):
        return channels * codes
    return max(16, 5 * channels) + channels


def _axes_of_stack(shape: tuple[int, ...]) -> str:
    if min(shape[:2]) > MAX_CHANNELS >= max(shape[2:]):
        return "HWKC"
    frame = axes_of_image(shape[1:])
    return f"K{frame}" if frame else ""


def _holds_codes(box: Box, sizes: dict[str, int]) -> bool:
    """Whether a grid is small and has whole numbers. A binary grid needs no other encoding."""
    if box.low.dtype.kind not in "iu" or sizes.get("C", 1) > MAX_CHANNELS:
        return False
    sides = sizes["H"], sizes["W"]
    # MiniGrid declares its few codes as 0 to 255, so a byte grid that is tiny counts too.
    is_tiny = box.dtype == np.uint8 and min(sides) < MIN_IMAGE_SIDE
    most = MAX_CODES if is_tiny else _FEW_CODES
    return 2 < code_count(box) <= most and math.prod(sides) <= _MAX_CELLS
