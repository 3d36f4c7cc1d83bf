"""Finds and replaces the arrays or tensors in nested dicts, lists and tuples.

These run on every update, and torch's own pytrees take several times as long.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Leaf = TypeVar("Leaf")


def tree_leaves(tree: Any, kind: type[Leaf]) -> list[Leaf]:
    """Returns the instances of `kind` in `tree`, in order."""
    if isinstance(tree, kind):
        return [tree]
    items = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, _LISTS) else ()
    return [leaf for item in items for leaf in tree_leaves(item, kind)]


def map_leaves(function: Callable[[Leaf], Any], tree: Any, kind: type[Leaf]) -> Any:
    """Returns a copy of `tree` in which `function` has been applied to each instance of `kind`."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        return {name: map_leaves(function, item, kind) for name, item in tree.items()}
    if isinstance(tree, _LISTS):
        make = getattr(tree, "_make", type(tree))  # A named tuple has `_make`.
        return make([map_leaves(function, item, kind) for item in tree])
    return tree


def with_leaves(tree: Any, leaves: Iterator[Any], kind: type[Any]) -> Any:
    """Returns a copy of `tree` with `leaves` in place of its instances of `kind`."""
    return map_leaves(lambda _: next(leaves), tree, kind)


_LISTS = list, tuple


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
