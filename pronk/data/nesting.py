"""Converts between an environment's nested values and flat dicts of arrays, one for each part."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, OneOf, Space, Tuple

from pronk.data.padded import PaddedText
from pronk.data.spaces import MASK, Array, EnvSpaces, Path, leaves, shape_of, value_range
from pronk.data.values import as_array, as_dtype, as_numbers, part_at
from pronk.data.varying import Reader, varying_reader
from pronk.errors import InputError

Parts = dict[str, Array]
"""One array [N, ...] for each part of a space, by the part's name."""
Value = TypeVar("Value")


class ObservationReader:
    """Flattens observations into parts, casts them to their declared dtypes and checks them."""

    def __init__(self, spaces: EnvSpaces) -> None:
        self._spaces = spaces.parts().observations
        found = leaves(spaces.observation, "observation")
        self._paths: dict[str, Path] = {}
        self._padders: dict[str, Reader] = {}
        for name, leaf in self._spaces.items():
            if name != MASK:
                path, padder = varying_reader(name, leaf, spaces.observation, found[name][0])
                self._paths[name] = path
                if padder:
                    self._padders[name] = padder
        texts = {name for name, (_, leaf) in found.items() if isinstance(leaf, PaddedText)}
        self._texts = {name for name in texts if self._paths[name] == found[name][0]}
        self._forms = {name: (shape_of(x), np.dtype(x.dtype)) for name, x in self._spaces.items()}
        self._mask_in_info = bool(spaces.info_mask)
        self._ranges = {
            n: value_range(s) for n, s in self._spaces.items() if not isinstance(s, Box)
        }
        is_one_array = list(self._paths.values()) == [()] and len(self._spaces) == 1
        self._only_part = next(iter(self._spaces)) if is_one_array and not self._padders else None

    def zeros(self, count: int) -> Parts:
        return {n: np.zeros((count, *shape), dtype) for n, (shape, dtype) in self._forms.items()}

    def blank(self, count: int) -> Parts:
        """Returns `zeros`, except that a discrete part has its lowest value."""
        parts = self.zeros(count)
        for name, (start, _) in self._ranges.items():
            parts[name][:] = start
        return parts

    def is_single(self, observation: Any) -> bool:
        """Returns whether `observation` is a single observation rather than a batch."""
        if self._only_part and type(observation) is np.ndarray:
            return observation.ndim == len(self._forms[self._only_part][0])
        # Sequences, graphs and OneOfs come last, since only their contents tell them from a batch.
        unclear = self._padders.keys() - self._texts
        name = min(self._paths, key=unclear.__contains__, default=MASK)
        value = part_at(observation, self._paths.get(name, (MASK,)))
        if name not in self._padders:
            return as_array(name, value).ndim == len(shape_of(self._spaces[name]))
        if name in self._texts:
            return isinstance(value, str)
        return _accepts(self._padders[name], value) or not _accepts(self._pad_all, name, value)

    def read_batch(self, observations: Any, info: Mapping[str, Any]) -> Parts:
        """Reads a vector environment's observations, which have one array [N, ...] per part."""
        parts = {
            name: (self._pad_all if name in self._padders else as_array)(
                name, part_at(observations, path)
            )
            for name, path in self._paths.items()
        }
        if MASK in self._spaces:
            parts[MASK] = flat_masks(self._mask(observations, info))
        elif info.get(MASK) is not None:
            raise _late_mask_error()
        for name, array in parts.items():
            shape, dtype = self._forms[name]
            if array.dtype is not dtype:
                array = as_dtype(name, array, dtype)
            if array.shape[1:] != shape:
                raise _shape_error(name, shape, array.shape[1:])
            parts[name] = np.asarray(array, order="C")
        return self.check(parts)

    def write(self, parts: Parts, row: int, observation: Any, info: Mapping[str, Any]) -> None:
        """Copies one observation into a row of `parts`. Call `check` afterwards for the ranges."""
        only = self._only_part
        if (  # The usual case is one array of the declared form, which needs no conversion.
            only
            and type(observation) is np.ndarray
            and (observation.shape, observation.dtype) == self._forms[only]
            and MASK not in info
        ):
            parts[only][row] = observation
            return
        for name, (shape, dtype) in self._forms.items():
            if name == MASK:
                value = flat_mask(self._mask(observation, info))
            elif name in self._padders:
                value = self._padders[name](part_at(observation, self._paths[name]))
            else:
                value = part_at(observation, self._paths[name])
                if type(value) is not np.ndarray:
                    value = as_array(name, value)
            if value.dtype is not dtype:
                value = as_dtype(name, value, dtype)
            if value.shape != shape:
                raise _shape_error(name, shape, value.shape)
            parts[name][row] = value
        if MASK not in parts and info.get(MASK) is not None:
            raise _late_mask_error()

    def check(self, parts: Parts) -> Parts:
        """Raises InputError if a discrete part is out of range, and otherwise returns `parts`.

        A Box is not checked, because its bounds are often only a hint.
        """
        for name, (start, counts) in self._ranges.items():
            outside = (parts[name] < start) | (parts[name] >= start + counts)
            if outside.any():
                value = parts[name][outside][0]
                space = self._spaces[name]
                raise InputError(f"{name} holds {value}, which is not in {space}")
        return parts

    def _pad_all(self, name: str, values: Any) -> Array:
        if isinstance(values, str) or not np.iterable(values):
            raise InputError(f"{name} should have one value for each environment")
        return np.stack([self._padders[name](value) for value in values])

    def _mask(self, observation: Any, info: Mapping[str, Any]) -> Any:
        if self._mask_in_info and info.get(MASK) is None:
            raise InputError(f"there is no {MASK}; where `info` has it once, it is always needed")
        return info[MASK] if self._mask_in_info else part_at(observation, (MASK,))


def prefixed(prefix: str, parts: Mapping[str, Value]) -> dict[str, Value]:
    return {prefix + name: value for name, value in parts.items()}


def unprefixed(prefix: str, parts: Mapping[str, Value]) -> dict[str, Value]:
    """Returns the parts whose names have `prefix`, without it."""
    return {name.removeprefix(prefix): x for name, x in parts.items() if name.startswith(prefix)}


def with_info_mask(spaces: EnvSpaces, size: int) -> EnvSpaces:
    """Adds an action mask of `size` elements in `info`, unless the observation already has one."""
    return spaces if MASK in spaces.parts().observations else replace(spaces, info_mask=size)


def flat_mask(mask: Any) -> Array:
    """Flattens one environment's action mask: an array, or nested arrays with None for a Box."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, list | tuple) and not all(map(np.isscalar, mask)):
        return np.concatenate([flat_mask(inner) for inner in mask if inner is not None])
    return _legal(mask).ravel()


def flat_masks(masks: Any) -> Array:
    """Flattens a batch of action masks into one array [N, choices]."""
    if isinstance(masks, Mapping):  # A vector environment's `info` has a `_key` for each key.
        masks = tuple(masks[key] for key in sorted(masks) if key[1:] not in masks or key[0] != "_")
    if isinstance(masks, tuple):
        return np.concatenate([flat_masks(inner) for inner in masks if inner is not None], axis=1)
    if isinstance(masks, np.ndarray) and masks.dtype != object:
        return _legal(masks).reshape(len(masks), -1)
    return np.stack([flat_mask(mask) for mask in masks])


def nest(space: Space[Any], values: Iterator[Any]) -> Any:
    """Puts the parts' `values`, in their order, into the form of `space`."""
    if not hasattr(space, "spaces"):  # Faster than `isinstance` on an abstract class.
        return next(values)
    if isinstance(space, Dict):
        made = {key: nest(space[key], values) for key in sorted(space.spaces)}
        return {key: made[key] for key in space.spaces}
    if isinstance(space, OneOf):
        return _one_of(space, next(values), [nest(inner, values) for inner in space.spaces])
    return tuple(nest(inner, values) for inner in space.spaces)


def unbatcher(space: Space[Any]) -> Callable[[Parts], list[Any]]:
    """Returns a function that splits batched actions into a list with one for each environment.

    A Discrete's action becomes a Python number, and any other part's becomes an array.
    """
    splitters: list[Callable[[Array], list[Any]]] = [
        _numbers if isinstance(leaf, Discrete) else _rows
        for _, leaf in leaves(space, "action").values()
    ]

    def unbatch(actions: Parts) -> list[Any]:
        columns = [split(x) for split, x in zip(splitters, actions.values(), strict=True)]
        if not isinstance(space, Dict | Tuple | OneOf):
            return columns[0]
        return [nest(space, iter(row)) for row in zip(*columns, strict=True)]

    return unbatch


def _one_of(space: "OneOf[Any]", index: Any, variants: list[Any]) -> tuple[Any, ...]:
    """Returns a `OneOf`'s value, or for a batch of indexes a tuple of those, as Gymnasium has."""
    if not np.ndim(index):
        return index, variants[index]
    return tuple(
        (chosen, _row_of(space[chosen], variants[chosen], row))
        for row, chosen in enumerate(index.tolist())
    )


def _row_of(space: Space[Any], batch: Any, row: int) -> Any:
    if isinstance(space, Dict):
        return {key: _row_of(space[key], x, row) for key, x in batch.items()}
    if isinstance(space, Tuple):
        return tuple(_row_of(inner, x, row) for inner, x in zip(space, batch, strict=True))
    return batch[row]


def _accepts(read: Callable[..., Array], *arguments: Any) -> bool:
    try:
        read(*arguments)
    except InputError:
        return False
    return True


def _legal(mask: Any) -> Array:
    """Converts a mask to booleans. Any nonzero number marks a legal choice."""
    numbers = as_numbers(MASK, mask)
    if numbers.dtype.kind == "f" and np.isnan(numbers).any():
        raise InputError(f"{MASK} holds nan, and should be nonzero for legal and zero for illegal")
    return numbers.astype(bool)


def _numbers(array: Array) -> list[Any]:
    return list(array.tolist())


def _rows(array: Array) -> list[Array]:
    """Splits an array into rows. The ellipsis keeps a row of shape () an array, as a Box needs."""
    return [array[row, ...] for row in range(len(array))]


def _shape_error(name: str, declared: tuple[int, ...], given: tuple[int, ...]) -> InputError:
    return InputError(f"{name} is declared with shape {declared}, and has {given}")


def _late_mask_error() -> InputError:
    return InputError(
        f"`info` has an {MASK} now, and had none at the first reset; give it there too"
    )
