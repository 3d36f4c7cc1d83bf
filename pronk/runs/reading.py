"""Reads a run's metrics and settings as plain data, without importing anything that it names.

The run may be someone else's, so no value is taken to be of the type that Pronk would write.
"""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

from pronk.config.algorithms import BUILT_IN, DEFAULT
from pronk.config.checking import default_settings
from pronk.config.migrations import migrate
from pronk.config.yaml_text import parse_yaml
from pronk.errors import InputError
from pronk.runs.storage import open_storage

_CONFIG = "config.yaml"
_LARGEST = 1e300  # Sums and differences of such numbers are still finite.


def is_number(value: object) -> TypeGuard[float]:
    """Whether it is an int or a float that can be plotted. NaN and booleans are not."""
    return (type(value) is float or type(value) is int) and -_LARGEST < value < _LARGEST


def is_step(value: object) -> TypeGuard[float]:
    return is_number(value) and 0 <= value < 2**63


def read_record(text: bytes) -> dict[str, Any] | None:
    """Parses a JSON object, or returns None if the text is not one."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def lasting_records(run: str | os.PathLike[str], log_name: str) -> Iterator[dict[str, Any]]:
    """Yields a log's records, except corrupt ones and those that a restart or rewind abandoned."""
    records = map(read_record, open_storage(run).read_lines(log_name))
    return (record for record in records if record and not record.get("abandoned"))


def stream_metrics(run: str) -> Iterator[dict[str, Any]]:
    """Yields the valid metrics lines that are not abandoned, and raises if there are none."""
    is_empty = True
    for line in lasting_records(run, "metrics"):
        if is_step(line.get("env_steps")) and is_number(line.get("seconds")):
            is_empty = False
            yield line
    if is_empty:
        raise InputError(f"there are no metrics in {open_storage(run)}")


def read_settings(run: str) -> dict[str, Any]:
    """Returns a run's settings by dotted key, unvalidated, with defaults for missing ones."""
    storage = open_storage(run)
    source = f"{storage}/{_CONFIG}"
    document = parse_yaml(storage.read(_CONFIG) or b"", source)
    if not isinstance(document, dict):
        raise InputError(f"{source} holds no settings")
    section = document.get("algo")
    name = section.get("name") if isinstance(section, dict) else None
    # A user's algorithm is not imported, so its own settings have no defaults here.
    defaults = default_settings(BUILT_IN.get(str(name), BUILT_IN[DEFAULT]))
    sections = {key[:i] for key in defaults for i, letter in enumerate(key) if letter == "."}
    return defaults | dict(_flatten(migrate(document), sections))


def _flatten(
    data: Mapping[Any, Any], sections: set[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        key = f"{prefix}{name}"
        if key in sections and isinstance(value, dict):
            yield from _flatten(value, sections, f"{key}.")
        else:
            yield key, value
