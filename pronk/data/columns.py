"""Applies a function to all the arrays of a chunk or a batch."""

from collections.abc import Callable, Iterable
from typing import Any


def map_columns(function: Callable[..., Any], *records: Iterable[Any]) -> list[Any]:
    """Calls `function` on the corresponding arrays of all `records`, and returns the new fields.

    A record is a `Chunk` or a `Batch`, whose fields are arrays or dicts of arrays.
    """
    return [
        {name: function(*(field[name] for field in fields)) for name in fields[0]}
        if isinstance(fields[0], dict)
        else function(*fields)
        for fields in zip(*records, strict=True)
    ]
