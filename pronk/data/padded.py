"""The fixed-size arrays that stand for observations of varying length: text and sequences."""

import reprlib
import sys
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space, Text
from numpy.typing import NDArray

from pronk.errors import InputError

UNDECLARED_TEXT_LENGTH = 256
"""The limit for a space of strings that declares none, such as MiniGrid's `MissionSpace`."""
DEFAULT_MAX_ENTITIES = 64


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
