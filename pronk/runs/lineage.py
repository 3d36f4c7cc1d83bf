"""Which lines of a run's logs tell of work that its weights still have."""

import json
from collections.abc import Mapping
from typing import Any

from pronk.runs.checkpoint import Checkpoint, incarnation_of

Lineage = Mapping[int, tuple[int, int]]


def lineage_of(checkpoint: Checkpoint) -> dict[int, tuple[int, int]]:
    """For each life that it descends from, the last steps and updates that count."""
    progress, incarnation = checkpoint.progress, incarnation_of(checkpoint.name)
    return {**progress.lineage, incarnation: (progress.env_steps, progress.updates)}


def marked(lineage: Lineage, line: bytes) -> bytes | None:
    """The line, `abandoned` or not. None if it counts and says so, as all before it then do."""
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
    """None if it is garbled."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
