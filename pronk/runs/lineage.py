"""Marks the log lines whose training was discarded by a restart or a rewind."""

import json
from collections.abc import Mapping
from typing import Any

from pronk.runs.checkpoint import Checkpoint, incarnation_of

Lineage = Mapping[int, tuple[int, int]]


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


def read_record(text: bytes) -> dict[str, Any] | None:
    """Parses a JSON object, or returns None if the text is not one."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
