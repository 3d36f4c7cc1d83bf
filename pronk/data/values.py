"""Turns what an environment gives into arrays, and refuses values that a cast would change."""

import reprlib
from typing import Any

import numpy as np
from gymnasium.spaces import Sequence

from pronk.data.spaces import Array, Leaf, Path, is_choice, leaves, shape_of, value_range, width_of
from pronk.errors import InputError

_REAL_KINDS = "biuf"
_FLOAT32 = np.dtype(np.float32)


def part_at(value: Any, path: Path) -> Any:
    """Returns the part of a nested observation that `path` leads to."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        raise InputError(f"an observation has no part {'/'.join(map(str, path))!r}") from None
    return value


def as_array(name: str, given: Any) -> Array:
    """Like `np.asarray`, but it takes any torch tensor too."""
    try:
        return np.asarray(given)
    except (RuntimeError, TypeError, ValueError):
        if hasattr(given, "detach"):  # It needs a gradient, is on a GPU, or is in bfloat16.
            tensor = given.detach().cpu()
            return np.asarray(tensor.double() if tensor.is_floating_point() else tensor)
        if isinstance(given, list | tuple):
            rows = [as_array(name, row) for row in given]
            if len({row.shape for row in rows}) == 1:
                return np.stack(rows)
        raise InputError(f"{name} is not an array of numbers: {reprlib.repr(given)}") from None


def as_dtype(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """Casts to a space's dtype. Only rounding to a floating-point type may change a value."""
    if array.dtype.kind not in _REAL_KINDS:
        array = _real(name, array, f"its space's dtype, {dtype}, can't hold")
    if dtype.kind == "f":
        try:
            return _cast_unless_too_large(array, dtype)
        except FloatingPointError:
            changed = np.isinf(_cast(array, dtype)) & np.isfinite(array)
    else:
        cast = _cast(array, dtype)
        changed = cast != array
        if not np.count_nonzero(changed):
            return cast
    value = array[changed][0]
    raise InputError(
        f"{name} holds {value!s} ({array.dtype}), which its space's dtype, {dtype}, can't hold"
    )


def as_numbers(name: str, given: Any) -> Array:
    """Converts to an array of booleans, integers or floats, or raises InputError."""
    array = as_array(name, given)
    return array if array.dtype.kind in _REAL_KINDS else _real(name, array, "is not a real number")


def as_rewards(given: Any, count: int) -> Array:
    """Converts to an array [count] with one reward for each environment, or raises InputError."""
    rewards = as_numbers("the reward", given)
    if rewards.size != count:
        raise InputError(
            f"the reward should be one number for each environment, not {reprlib.repr(given)}"
        )
    return rewards if rewards.ndim == 1 else rewards.reshape(count)


def _real(name: str, array: Array, problem: str) -> Array:
    """Converts an object array of real numbers to a numeric one, and refuses any other array."""
    values = array.ravel().tolist()
    for value in values:
        is_number = hasattr(value, "__float__") and not np.iterable(value)
        if array.dtype != object or not is_number or np.iscomplexobj(value):
            found = f"{reprlib.repr(value)} ({type(value).__name__})"
            raise InputError(f"{name} holds {found}, which {problem}")
    plain = np.array(values).reshape(array.shape)
    return plain if plain.dtype.kind in _REAL_KINDS else plain.astype(np.float64)


@np.errstate(all="ignore")
def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype)


@np.errstate(all="ignore", over="raise")
def _cast_unless_too_large(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype)


class EntityReader:
    """Reads one `Sequence` part of an observation."""

    def __init__(self, name: str, space: Sequence, length: int) -> None:
        self._name, self._length, self._is_stacked = name, length, space.stack
        self._leaves = list(leaves(space.feature_space, "entity").values())
        self._width = 1 + sum(width_of(leaf) for _, leaf in self._leaves)

    def __call__(self, entities: Any) -> Array:
        """Returns the padded rows of one observation's entities."""
        features = [self._features(self._values(entities, path), x) for path, x in self._leaves]
        count = len(features[0])
        if count > self._length:
            raise InputError(
                f"{self._name} has {count:,} entities, and env.max_entities is {self._length:,}; "
                "raise it, which you may do when you resume"
            )
        if any(len(x) != count for x in features):
            raise InputError(f"the parts of {self._name} have different numbers of entities")
        rows = np.zeros((self._length, self._width), np.float32)
        rows[:count, 0] = 1
        rows[:count, 1:] = np.concatenate(features, axis=1)
        return rows

    def _values(self, entities: Any, path: tuple[str | int, ...]) -> Array:
        """Returns one part of every entity, as an array [entities, ...]."""
        if not hasattr(entities, "__len__"):
            raise InputError(f"{self._name} should be a sequence, not {reprlib.repr(entities)}")
        if not len(entities):
            return np.zeros(0)
        if self._is_stacked:
            return as_array(self._name, part_at(entities, path))
        return as_array(self._name, [part_at(entity, path) for entity in entities])

    def _features(self, values: Array, leaf: Leaf) -> Array:
        if values.shape[:1] == (0,):
            return np.zeros((0, width_of(leaf)), np.float32)
        if not values.ndim or values.shape[1:] != shape_of(leaf):
            raise InputError(
                f"each entity of {self._name} is declared with shape {shape_of(leaf)}, and has "
                f"{values.shape[1:]}"
            )
        values = values.reshape(len(values), -1)
        if not is_choice(leaf):
            return as_dtype(self._name, values, _FLOAT32)
        starts, counts = (x.ravel() for x in value_range(leaf))
        choices = as_dtype(self._name, values, np.dtype(np.int64)) - starts
        outside = (choices < 0) | (choices >= counts)
        if outside.any():
            raise InputError(f"{self._name} holds {values[outside][0]}, which is not in {leaf}")
        one_hots = np.zeros((len(values), counts.sum()), np.float32)
        np.put_along_axis(one_hots, choices + counts.cumsum() - counts, 1, axis=1)
        return one_hots
