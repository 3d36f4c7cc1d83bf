"""What is where in a run directory."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args

from pronk.config.loading import format_config, parse_config
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.errors import InputError
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.checkpoints import Checkpoints
from pronk.runs.incarnations import check_newest, claim_incarnation, newest_incarnation
from pronk.runs.storage import open_storage

log = logging.getLogger(__name__)

LogName = Literal["metrics", "episodes"]

_CONFIG = "config.yaml"
_RESULT = "result.json"


class Incarnation(NamedTuple):
    """One life of a run's learner."""

    run: str
    number: int
    resumed: Checkpoint | None


class RunDirectory:
    """Anyone may read one. Only the learner that has claimed it writes."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._storage = open_storage(location)
        self.checkpoints = Checkpoints(self._storage)

    def __str__(self) -> str:
        return str(self._storage)

    def holds_run(self) -> bool:
        return newest_incarnation(self._storage) > 0

    def config(self, overrides: Mapping[str, Any] | None = None) -> Config:
        """The config that the run was last started with, changed by `overrides`."""
        return parse_config(self._storage.read(_CONFIG) or b"", f"{self}/{_CONFIG}", overrides)

    def result(self) -> dict[str, Any] | None:
        """What a finished run ended with."""
        text = self._storage.read(_RESULT)
        return None if text is None else _record(text)

    def read_lines(self, log_name: LogName) -> list[dict[str, Any]]:
        """A log's records, oldest first, less any that a power cut has garbled."""
        return list(filter(None, map(_record, self._storage.read_lines(log_name))))

    @contextmanager
    def claim(
        self, config: Config, wait_seconds: float = 0, resume_from: str = ""
    ) -> Iterator[Incarnation]:
        """Starts a run here, or the next incarnation of the one that is here.

        `resume_from` rewinds to `best` or a name, unless the life before was given the same text.
        What follows a # in it serves only to make it differ.
        """
        with self._storage.exclusive(wait_seconds):
            names = self.checkpoints.names()
            resumed = self._starting_point(config, resume_from)
            if not (names or self.holds_run()) and _CONFIG in self._storage.names():
                raise InputError(f"{self} has a {_CONFIG} that is not a run's; use another folder")
            # Checkpoints count too, since they may have been copied here without the rest.
            last = max(self.checkpoints.folders(), default="0")
            run, number = claim_incarnation(self._storage, int(last[:6]))
            if self.checkpoints.names() != names:  # With no lock, the last learner was still at it.
                resumed = self._starting_point(config, resume_from)
            self.checkpoints.set_aside_the_damaged()
            self._storage.write(_CONFIG, format_config(config).encode())
            self._abandon_logs_after(resumed)
            yield Incarnation(run, number, resumed and self._adopt(resumed, resume_from, number))

    def append_lines(
        self, log_name: LogName, records: Iterable[Mapping[str, Any]], incarnation: int
    ) -> None:
        lines = "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
        self._storage.append_lines(log_name, lines.encode(), incarnation)

    def write_result(self, result: Mapping[str, Any], incarnation: int) -> None:
        check_newest(self._storage, incarnation)
        self._storage.write(_RESULT, json.dumps(result, indent=2).encode() + b"\n")

    def clear_result(self) -> None:
        self._storage.delete(_RESULT)

    def _starting_point(self, config: Config, resume_from: str) -> Checkpoint | None:
        if not (resume_from or self.checkpoints.names()):
            self._check_nothing_is_lost()
            return None
        checkpoint = self.checkpoints.load()
        if resume_from and resume_from != checkpoint.progress.resume_from:
            checkpoint = self.checkpoints.load(resume_from.partition("#")[0])
            log.warning("rewinding to checkpoint %s", checkpoint.name)
            checkpoint.progress.resume_from = ""
        elif resume_from:
            log.info("the run has been rewound to %s already", resume_from)
        check_resumable(checkpoint.config, config)
        return checkpoint

    def _check_nothing_is_lost(self) -> None:
        """Only the first save of a life can have been cut short with no whole one before it."""
        if folders := [x for x in self.checkpoints.folders() if not x.endswith("-00000001")]:
            raise InputError(
                f"{self} has no whole checkpoint, but the remains of {folders[-1]}; "
                "restore one, or use a new run directory"
            )
        if self._storage.read(_RESULT) is not None:
            raise InputError(f"{self} has a {_RESULT} and no checkpoint; use a new run directory")
        if self.holds_run():
            log.warning("%s has no checkpoint yet, so the run starts again", self)

    def _adopt(self, resumed: Checkpoint, resume_from: str, incarnation: int) -> Checkpoint:
        """A rewind is committed at once, as a copy that is now the newest checkpoint."""
        is_rewind = resume_from not in ("", resumed.progress.resume_from)
        resumed.progress.resume_from = resume_from
        if not is_rewind:
            return resumed
        self.clear_result()
        return replace(resumed, name=self.checkpoints.save(resumed, incarnation))

    def _abandon_logs_after(self, resumed: Checkpoint | None) -> None:
        """Marks the lines about work that the weights don't have."""
        kept = (int(resumed.name[:6]), resumed.progress.env_steps) if resumed else (0, 0)

        def marked(line: bytes) -> bytes | None:
            if not (record := _record(line)):
                return line
            steps = record.get("env_steps", record.get("step", 0))
            is_later = (record.get("incarnation", 0), steps) > kept
            return json.dumps({**record, "abandoned": True}).encode() if is_later else None

        for log_name in get_args(LogName):
            self._storage.edit_last_lines(log_name, marked)


def _record(text: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(text)
    except ValueError:
        return None
    return record if isinstance(record, dict) else None
