"""Limits on the size of a config, which YAML aliases could otherwise expand enormously."""

from collections.abc import Mapping
from typing import Any

from pronk.errors import InputError

MAX_BYTES = 2**22
MAX_VALUES = 100_000
MAX_DEPTH = 100
MAX_KEY_LENGTH = 2000
"""The limit on the length of a whole dotted key."""
MAX_DIGITS = 1000

_TOO_LARGE = 10**MAX_DIGITS


def check_bounds(document: Any, source: str) -> None:
    """Refuses data that exceeds a limit. A shared value is counted each time that it occurs."""
    values = characters = 0

    def visit(value: Any, key_length: int, parents: tuple[int, ...]) -> None:
        nonlocal values, characters
        values += 1
        characters += len(value) if isinstance(value, str | bytes) else 0
        if values > MAX_VALUES:
            raise too_many_values(source)
        if characters > MAX_BYTES:
            raise too_long(source)
        if key_length > MAX_KEY_LENGTH:
            raise InputError(f"{source} has a key of more than {MAX_KEY_LENGTH:,} characters")
        if isinstance(value, int) and abs(value) >= _TOO_LARGE:
            raise InputError(f"{source} has an integer of more than {MAX_DIGITS:,} digits")
        if not isinstance(value, Mapping | list | tuple | set | frozenset):
            return
        if id(value) in parents:
            raise contains_itself(source)
        if len(parents) >= MAX_DEPTH:
            raise too_deep(source)
        parents = (*parents, id(value))
        for item in value:
            visit(item, key_length, parents)
            if isinstance(value, Mapping):
                visit(value[item], key_length + len(str(item)), parents)

    visit(document, 0, ())


def too_many_values(source: str) -> InputError:
    return InputError(
        f"{source} has more than {MAX_VALUES:,} keys and values, counting each use of an alias; "
        "put large data in a file of its own, and give its path"
    )


def too_long(source: str) -> InputError:
    return InputError(f"{source} has more than {MAX_BYTES // 2**20} MiB of text")


def too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested too deeply: the limit is {MAX_DEPTH} levels")


def contains_itself(source: str) -> InputError:
    return InputError(f"{source}: Circular reference: a value contains itself")


def check_overrides(overrides: Any) -> None:
    """Refuses overrides from Python that are not a mapping or that exceed a limit."""
    if not (overrides is None or isinstance(overrides, Mapping)):
        raise InputError(
            "overrides should be a dict by dotted key, like {'stop.steps': 100_000}, not a "
            f"{type(overrides).__name__}"
        )
    check_bounds(overrides, "an override")
