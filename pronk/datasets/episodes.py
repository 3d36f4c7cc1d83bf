"""Logged episodes as arrays, whichever format they come from, and the checks that they pass."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array, EnvSpaces, Leaf, is_choice, shape_of, value_range
from pronk.data.values import as_numbers
from pronk.errors import InputError
from pronk.host.resources import check_memory

Place = Callable[[int], str]
"""Names a step for the user, as in "row 12"."""

_COPIES = 3
"""A data set is held as it was read, as the connectors give it, and in a replay buffer."""
_BOUNDS_TOLERANCE = 1e-5
"""A share of an action's larger bound. A bound that was written as text may have been rounded."""


class LoggedEpisode(NamedTuple):
    """T steps, with the environment's own parts and dtypes."""

    observations: Parts
    """[T + 1, ...]"""
    actions: Parts
    """[T, ...]"""
    rewards: Array
    is_terminated: bool
    """Otherwise it was truncated."""


class Dataset(NamedTuple):
    spaces: EnvSpaces
    episodes: list[LoggedEpisode]


def check_fits(size: int) -> None:
    """Raises InputError unless a data set of `size` bytes can be trained on."""
    check_memory(_COPIES * size, f"{_COPIES} copies of it", "use a part of it")


def step_bytes(spaces: EnvSpaces) -> int:
    parts = spaces.parts()
    each = *parts.observations.values(), *parts.actions.values()
    return 16 + sum(math.prod(shape_of(x)) * np.dtype(x.dtype).itemsize for x in each)


def checked(name: str, given: object, leaf: Leaf, place: Place, *, is_action: bool) -> Array:
    """Returns one part of many steps in its space's dtype, or names the first step at fault.

    As in training, an observation may be outside a Box's bounds.
    """
    values = as_numbers(name, given)
    if values.shape[1:] != shape_of(leaf):
        raise InputError(f"{name} should have shape {shape_of(leaf)}, and has {values.shape[1:]}")
    if values.dtype.kind == "f":
        _refuse(~np.isfinite(values), values, f"{name} is missing or not finite", place)
    with np.errstate(all="ignore"):
        cast = values.astype(np.dtype(leaf.dtype), copy=False)
    is_changed = np.isinf(cast) if cast.dtype.kind == "f" else cast != values
    _refuse(is_changed, values, f"{name} doesn't fit its space's dtype, {cast.dtype}", place)
    if not isinstance(leaf, Box):
        start, counts = value_range(leaf)
        is_outside = (cast < start) | (cast >= start + counts)
        _refuse(is_outside, values, f"{name} is not in {leaf}", place)
    elif is_action:
        clipped: Array = cast.clip(leaf.low, leaf.high)
        bounds = np.abs(np.array([leaf.low, leaf.high], float))
        size = np.where(np.isfinite(bounds), bounds, 0).max(axis=0)
        is_outside = np.abs(cast.astype(float) - clipped) > _BOUNDS_TOLERANCE * size
        _refuse(is_outside, values, f"{name} is not in {leaf}", place)
        return clipped
    return cast


def checked_rewards(given: object, place: Place) -> Array:
    numbers = as_numbers("reward", given)
    rewards = numbers[:, 0] if numbers.shape[1:] == (1,) else numbers
    return checked("reward", rewards, Box(-np.inf, np.inf, ()), place, is_action=False)


def check_legal(spaces: EnvSpaces, observations: Parts, actions: Parts, place: Place) -> None:
    """Raises InputError if a step's action is one that its mask rules out."""
    if MASK not in observations:
        return
    parts = spaces.parts()
    chosen = [
        (actions[name] - value_range(leaf)[0]).reshape(len(actions[name]), -1)
        for name, leaf in parts.actions.items()
        if is_choice(leaf)
    ]
    choices = np.concatenate(chosen, axis=1)
    columns = choices + parts.choices.cumsum() - parts.choices
    is_legal = np.take_along_axis(observations[MASK][: len(columns)], columns, axis=1)
    _refuse(~is_legal, choices, f"the action is one that its {MASK} rules out", place)


def _refuse(is_wrong: Array, values: Array, problem: str, place: Place) -> None:
    if is_wrong.any():
        index = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
        raise InputError(f"in {place(int(index[0]))}, {problem}: {values[index]!s}")
