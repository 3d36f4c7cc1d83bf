"""Numbers each start of a run's learner. Only the highest incarnation may write."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pronk.errors import RunError
from pronk.runs.storage import Storage

_FOLDER = "incarnations"


def newest_incarnation(storage: Storage) -> int:
    """Returns the highest incarnation claimed, or 0 if there is none."""
    return max(_claimed(storage), default=0)


def run_id(storage: Storage) -> str:
    """Returns the id of a run that has been claimed."""
    return _run_id(storage, _claimed(storage))


def claim_incarnation(storage: Storage, after: int, record: Mapping[str, Any]) -> tuple[str, int]:
    """Returns the run's id, and a number above `after` that no other learner has."""
    while True:
        claimed = _claimed(storage)
        run = _run_id(storage, claimed)
        number = 1 + max([after, *claimed])
        text = json.dumps({"run": run, **record}, indent=2) + "\n"
        if storage.create(_name(number), text.encode()):
            return run, number
        after = number  # A cached listing may not show the other learner's claim yet.


def check_newest(storage: Storage, number: int) -> None:
    """Raises if a newer learner has taken over. Call it before a commit, as locks may be absent."""
    if (newest := newest_incarnation(storage)) > number:
        raise RunError(f"a newer learner, incarnation {newest}, has taken over {storage}")


def _run_id(storage: Storage, claimed: list[int]) -> str:
    """Returns the run's id from the newest readable claim, or a new id if there is none."""
    for number in reversed(claimed):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return str(json.loads(storage.read(_name(number)) or b"")["run"])
    return uuid.uuid4().hex


def _claimed(storage: Storage) -> list[int]:
    stems = (name.removesuffix(".json") for name in storage.names(_FOLDER))
    return [int(stem) for stem in stems if stem.isdecimal() and len(stem) >= 6]


def _name(number: int) -> str:
    return f"{_FOLDER}/{number:06}.json"
