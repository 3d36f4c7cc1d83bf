"""Metrics lines as TensorBoard's event files. It needs the `tensorboard` extra."""

import logging
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from pronk.errors import OutageError, RunError
from pronk.runs.disk import file_errors
from pronk.runs.reading import is_number, stream_metrics

log = logging.getLogger(__name__)

_SOURCE = "source.txt"


class EventFile:
    """A new event file in `folder`. It supersedes older files from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        now = time.time()
        self._path = _new_file(folder)
        start = Event(wall_time=now, step=first_step, session_log=SessionLog(status="START"))
        with file_errors(f"write in {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
            self._append([Event(wall_time=now, file_version="brain.Event:2"), start])

    def write(self, lines: Iterable[Mapping[str, Any]], started_at: float) -> None:
        """Writes an event for each line, timed at its `seconds` after `started_at`."""
        with file_errors(f"write in {self._path.parent}", RunError):
            self._append(_event(line, started_at) for line in lines)

    def add(self, lines: Iterable[Mapping[str, Any]], started_at: float) -> None:
        """Like `write`, for a run in progress: an outage loses these events and nothing more."""
        try:
            self.write(lines, started_at)
        except OutageError as error:
            log.warning("%s", error)
            self._path = _new_file(self._path.parent)  # TensorBoard stops at half a record.

    def _append(self, events: Iterable[Event]) -> None:
        with self._path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())


def convert(runs: Iterable[str], home: Path) -> Iterator[Path]:
    """Writes each run's metrics as events under `home`, timed from now, and yields its folder."""
    for run in runs:
        lines = stream_metrics(run)
        first = next(lines)
        with file_errors(f"write in {home}"):
            folder = _folder_for(run, home)
        EventFile(folder, 0).write(chain([first], lines), time.time())
        yield folder


def _folder_for(run: str, home: Path) -> Path:
    """Returns a run's own folder. Each records its source, as `a/b` and `a-b` shorten alike."""
    name = re.sub(r"[^\w-]+", "-", run).strip("-") or "run"
    source = os.fsencode(run.rstrip("/") if "://" in run else Path(run).resolve()) + b"\n"
    folder, numbers = home / name, count(2)
    while (folder / _SOURCE).exists() and (folder / _SOURCE).read_bytes() != source:
        folder = home / f"{name}-{next(numbers)}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _SOURCE).write_bytes(source)
    return folder


def _new_file(folder: Path) -> Path:
    return folder / f"events.out.tfevents.{time.time_ns()}"


def _event(line: Mapping[str, Any], started_at: float) -> Event:
    values = [
        Summary.Value(tag=key, simple_value=float(x))
        for key, x in line.items()
        if is_number(x) and key.isprintable()
    ]
    step, summary = int(line["env_steps"]), Summary(value=values)
    return Event(wall_time=started_at + line["seconds"], step=step, summary=summary)
