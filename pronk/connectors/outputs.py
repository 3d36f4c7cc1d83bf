"""The spaces that the built-in connectors give the model, computed without importing torch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from pronk.config.component import Component
from pronk.config.connectors import ConnectorsConfig
from pronk.config.importing import Factory, build
from pronk.config.section import Count, Positive
from pronk.data.padded import PaddedRows, PaddedText
from pronk.data.spaces import (
    MASK,
    Array,
    EnvSpaces,
    Leaf,
    Spaces,
    check_elements,
    is_choice,
    joined_spaces,
    shape_of,
    width_of,
)
from pronk.errors import InputError, suggest

NO_REWARD = "this policy reads the previous step's reward: pass it as `reward=`"

# Some environments spell "unbounded" as the largest float32.
_EFFECTIVELY_INFINITE = 1e30


def frame_stack(
    spaces: Spaces, frames: Count = 4, parts: list[str] | None = None, every: Count = 1
) -> dict[str, Box]:
    def can_stack(name: str) -> bool:
        return not isinstance(spaces.observations[name], PaddedText | PaddedRows)

    names = _chosen(
        spaces, parts, "that is not a stack yet, text, a sequence or a graph", can_stack
    )
    elements = frames * every * sum(width_of(spaces.observations[name]) for name in names)
    check_elements(elements, f"a stack of {frames:,} frames", "lower `frames`, or `every`")
    return {name: _stack_of(spaces.observations[name], frames) for name in names}


def resize(
    spaces: Spaces, size: Count | tuple[Count, Count] = 84, parts: list[str] | None = None
) -> dict[str, Box]:
    shapes = {}
    for name in _chosen(spaces, parts, "that is one image", spaces.image_axes):
        sizes = dict(zip(spaces.image_axes(name) or "", spaces.frame_shape(name), strict=True))
        sizes["H"], sizes["W"] = size if isinstance(size, tuple) else (size, size)
        shapes[name] = tuple(sizes.values())
    check_elements(sum(map(math.prod, shapes.values())), "its output", "lower `size`")
    return {name: _reshaped(spaces, name, shape) for name, shape in shapes.items()}


def grayscale(spaces: Spaces, parts: list[str] | None = None) -> dict[str, Box]:
    def is_rgb(name: str) -> bool:
        axis = channel_axis(spaces, name)
        return axis >= 0 and spaces.frame_shape(name)[axis] == 3

    outputs = {}
    for name in _chosen(spaces, parts, "that is one RGB image", is_rgb):
        shape = list(spaces.frame_shape(name))
        shape[channel_axis(spaces, name)] = 1
        outputs[name] = _reshaped(spaces, name, tuple(shape))
    return outputs


def previous_action(spaces: Spaces) -> dict[str, Box]:
    return _new(spaces, "previous_action", (sum(map(width_of, spaces.actions.values())),))


def previous_reward(spaces: Spaces, limit: Positive | None = None) -> dict[str, Box]:
    return _new(spaces, "previous_reward", ())


def scale_actions(spaces: Spaces) -> dict[str, Box]:
    scaled: dict[str, Box] = {}
    for name, box in action_boxes(spaces).items():
        ends = (-1.0, box.low.astype(np.float64)), (1.0, box.high.astype(np.float64))
        low, high = (np.where(has_bounds(box), *end) for end in ends)
        scaled[name] = Box(low, high, dtype=np.float64)
    return scaled


def clip_actions(spaces: Spaces) -> dict[str, Box]:
    return {}


_FOR_ACTIONS: dict[str, Factory] = {"scale_actions": scale_actions, "clip_actions": clip_actions}
_BUILT_IN: dict[str, Factory] = {
    function.__name__: function
    for function in (frame_stack, resize, grayscale, previous_action, previous_reward)
}


def spaces_after(connectors: Sequence[Component], spaces: Spaces) -> Spaces | None:
    """Returns the spaces after `connectors`, or None if one of them is not built in."""
    for connector in connectors:
        if connector.name not in _BUILT_IN:
            return None
        outputs = build("connectors.observations", connector, _BUILT_IN, spaces)
        spaces = spaces.changed("observations", outputs)
        if connector.name == "frame_stack" and connector.settings.get("every", 1) == 1:
            spaces = replace(spaces, stacked=spaces.stacked | outputs.keys())
    return spaces


def model_spaces(config: ConnectorsConfig, env: EnvSpaces) -> Spaces:
    """Returns the spaces after the observation and action connectors, which are all built in."""
    if env.policies:
        return joined_spaces([model_spaces(config, x) for x in env.each_policy()], env.agents)
    spaces = env.parts()
    for connector in reversed(config.actions):
        inputs = build("connectors.actions", connector, _FOR_ACTIONS, spaces)
        spaces = spaces.changed("actions", inputs)
    connected = spaces_after(config.observations, spaces)
    assert connected
    return connected


def action_boxes(spaces: Spaces) -> dict[str, Box]:
    return {name: leaf for name, leaf in spaces.actions.items() if isinstance(leaf, Box)}


def has_bounds(box: Box) -> Array:
    """Returns whether each element has two finite bounds."""
    size = np.maximum(np.abs(box.low.astype(np.float64)), np.abs(box.high.astype(np.float64)))
    return np.asarray((size < _EFFECTIVELY_INFINITE) & box.bounded_below & box.bounded_above)


def channel_axis(spaces: Spaces, name: str) -> int:
    """Returns the channel axis of an observation part's frames, or -1 if they have none."""
    return (spaces.image_axes(name) or "").find("C")


def _chosen(
    spaces: Spaces, parts: Sequence[str] | None, what: str, fits: Callable[[str], object]
) -> Sequence[str]:
    """Returns the requested `parts` after checking that each `fits`, or else all parts that do."""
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


def _stack_of(leaf: Leaf, frames: int) -> Box:
    """Returns a frame stack's space. Its bounds include the zeros that pad an episode's start."""
    shape = (width_of(leaf),) if is_choice(leaf) else shape_of(leaf)
    dtype = np.dtype(np.float32 if is_choice(leaf) else leaf.dtype)
    low, high = (leaf.low, leaf.high) if isinstance(leaf, Box) else (0, 1)
    bounds = (np.asarray(x, dtype) for x in (np.minimum(low, 0), np.maximum(high, 0)))
    low, high = (np.broadcast_to(x, (frames, *shape)) for x in bounds)
    return Box(low, high, dtype=dtype.type)


def _reshaped(spaces: Spaces, name: str, shape: tuple[int, ...]) -> Box:
    box = spaces.observations[name]
    assert isinstance(box, Box)
    return Box(
        np.full(shape, box.low.min()), np.full(shape, box.high.max()), dtype=box.low.dtype.type
    )
