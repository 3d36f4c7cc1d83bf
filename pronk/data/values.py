"""Turns what an environment gives into arrays, and refuses values that a cast would change."""

import reprlib
from typing import Any

import numpy as np

from pronk.data.spaces import Array, Path
from pronk.errors import InputError

_REAL_KINDS = "biuf"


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
