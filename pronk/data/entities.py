"""Converts the value of a `Sequence` space to the rows of a `PaddedSet`."""

import reprlib
from typing import Any

import numpy as np
from gymnasium.spaces import Sequence

from pronk.data.spaces import Array, Leaf, is_choice, leaves, shape_of, value_range, width_of
from pronk.data.values import as_array, as_dtype, part_at
from pronk.errors import InputError

_FLOAT32 = np.dtype(np.float32)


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
