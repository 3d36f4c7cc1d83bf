"""The fixed-size arrays that stand for observations of varying length: text, sets and graphs."""

import reprlib
import sys
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Graph, Space, Text
from numpy.typing import NDArray

from pronk.errors import InputError

UNDECLARED_TEXT_LENGTH = 256
"""The limit for a space of strings that declares none, such as MiniGrid's `MissionSpace`."""
DEFAULT_MAX_ENTITIES = 64
EDGES_PER_NODE = 4
"""A graph has room for this many times `env.max_entities` edges."""


class PaddedText(Box):
    """A string as int32 [length]: its Unicode code points, followed by zeros."""

    def __init__(self, length: int) -> None:
        super().__init__(0, sys.maxunicode, (length,), np.int32)


class PaddedSet(Box):
    """A `Sequence` as float32 [length, 1 + features], with one row for each entity.

    An entity's row is a 1 followed by its features, with discrete values as one-hots. The
    remaining rows are zeros.
    """

    def __init__(self, length: int, features: int, entity: Space[Any] | None = None) -> None:
        super().__init__(-np.inf, np.inf, (length, 1 + features), np.float32)
        self.entity = entity
        """The space of one entity, where it is known."""
        self.length = length
        self.features = features

    def padded_to(self, length: int) -> "PaddedSet":
        return PaddedSet(length, self.features, self.entity)


class PaddedGraph(Box):
    """A `Graph` as float32 [5 * length, 1 + features + 2]: `length` rows of nodes, then edges.

    Rows are as in a `PaddedSet`. The last two columns hold an edge's source and target.
    """

    def __init__(self, length: int, features: int, graph: Graph | None = None) -> None:
        shape = (1 + EDGES_PER_NODE) * length, 1 + features + 2
        super().__init__(-np.inf, np.inf, shape, np.float32)
        self.graph = graph
        """The space that it stands for, where that is known."""
        self.length = length
        self.features = features

    def padded_to(self, length: int) -> "PaddedGraph":
        return PaddedGraph(length, self.features, self.graph)


PaddedRows = PaddedSet | PaddedGraph


def text_length(space: Space[Any]) -> int | None:
    """Returns the most characters that a space of strings holds, or None for any other space."""
    if isinstance(space, Text):
        return space.max_length
    return UNDECLARED_TEXT_LENGTH if np.dtype(space.dtype).kind == "U" else None


def padded_text(name: str, text: Any, length: int) -> NDArray[np.int32]:
    """Converts one string to the form of `PaddedText`."""
    if not isinstance(text, str):
        raise InputError(f"{name} should be a string, not {reprlib.repr(text)}")
    if len(text) > length:
        raise InputError(
            f"{name} has {len(text):,} characters, and its space allows {length:,}; declare it as "
            "a Text with a larger max_length, or leave it out with env.ignore_parts"
        )
    return np.array([text], f"U{length}").view(np.int32)
