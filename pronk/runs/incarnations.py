"""A run's incarnations: the numbered starts of its learner. Only the highest may write.

A new incarnation marks the log lines whose training was discarded by its restart or rewind.
"""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pronk.errors import RunError
from pronk.runs.checkpoint import Checkpoint, incarnation_of
from pronk.runs.reading import read_record
from pronk.runs.storage import Storage

_FOLDER = "incarnations"
Lineage = Mapping[int, tuple[int, int]]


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


def lineage_of(checkpoint: Checkpoint) -> dict[int, tuple[int, int]]:
    """Returns the last (steps, updates) that the checkpoint keeps from each incarnation."""
    progress, incarnation = checkpoint.progress, incarnation_of(checkpoint.name)
    return {**progress.lineage, incarnation: (progress.env_steps, progress.updates)}


def marked(lineage: Lineage, line: bytes) -> bytes | None:
    """Returns the line with `abandoned` set or cleared, according to `lineage`.

    Returns None if the line is kept and already unmarked, since all earlier lines are then correct.
    """
    if not (record := read_record(line)):
        return line
    step = record.get("env_steps", record.get("step", 0))
    counts = (record.get("incarnation", 0), step, record.get("updates", 0))
    if not all(isinstance(count, int | float) for count in counts):
        return line
    was_abandoned = record.pop("abandoned", False)
    steps, updates = lineage.get(counts[0], (-1, -1))
    if step > steps or counts[2] > updates:
        record["abandoned"] = True
    elif not was_abandoned:
        return None
    return json.dumps(record).encode()
