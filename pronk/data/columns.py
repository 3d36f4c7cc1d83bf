"""Records of columns, such as a chunk or a batch, whose fields are arrays or dicts of arrays."""

from collections.abc import Callable, Iterable
from typing import Any


def map_columns(function: Callable[..., Any], *records: Iterable[Any]) -> list[Any]:
    """The fields of a new record: `function` of each column, from all `records` side by side."""
    return [
        {name: function(*(field[name] for field in fields)) for name in fields[0]}
        if isinstance(fields[0], dict)
        else function(*fields)
        for fields in zip(*records, strict=True)
    ]
