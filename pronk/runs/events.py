"""Metrics lines as TensorBoard's event files. It needs the `tensorboard` extra."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from pronk.errors import InputError
from pronk.runs.directory import RunDirectory


class EventFile:
    """A new file in `folder`. TensorBoard forgets what older ones have from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        now = time.time()
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        with self._reporting():
            folder.mkdir(parents=True, exist_ok=True)
        start = Event(wall_time=now, step=first_step, session_log=SessionLog(status="START"))
        self._append([Event(wall_time=now, file_version="brain.Event:2"), start])

    def add(self, lines: Iterable[Mapping[str, Any]], started_at: float) -> None:
        """Each line's time is its `seconds` after `started_at`."""
        self._append(_event(line, started_at) for line in lines)

    def _append(self, events: Iterable[Event]) -> None:
        with self._reporting(), self._path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"can't write in {self._path.parent}: {error.strerror}") from None


def convert(runs: Iterable[str], home: Path) -> Iterator[Path]:
    """Yields the folder that each run's lines have gone to."""
    for run in runs:
        lines = RunDirectory(run).lasting_metrics()
        folder = home / (re.sub(r"[^\w-]+", "-", run).strip("-") or "run")
        EventFile(folder, 0).add(lines, time.time() - lines[-1]["seconds"])
        yield folder


def _event(line: Mapping[str, Any], started_at: float) -> Event:
    values = [Summary.Value(tag=key, simple_value=x) for key, x in line.items() if x is not None]
    summary = Summary(value=values)
    return Event(wall_time=started_at + line["seconds"], step=line["env_steps"], summary=summary)
