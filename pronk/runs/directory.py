"""What is where in a run directory."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from pronk.config.loading import format_config, parse_config
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.errors import InputError
from pronk.runs.checkpoints import Checkpoint, Checkpoints
from pronk.runs.incarnations import check_newest, claim_incarnation, newest_incarnation
from pronk.runs.storage import open_storage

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
        return None if text is None else dict(json.loads(text))

    def read_lines(self, log_name: LogName) -> list[dict[str, Any]]:
        """A log's records, oldest first."""
        return [json.loads(line) for line in self._storage.read_lines(log_name)]

    @contextmanager
    def claim(self, config: Config, wait_seconds: float = 0) -> Iterator[Incarnation]:
        """Starts a run here, or the next incarnation of the one that is here."""
        with self._storage.exclusive(wait_seconds):
            names = self.checkpoints.names()
            resumed = self._resumable(config) if names else None
            if not (names or self.holds_run()) and _CONFIG in self._storage.names():
                raise InputError(f"{self} has a {_CONFIG} that is not a run's; use another folder")
            # Checkpoints count too, since they may have been copied here without the rest.
            run, number = claim_incarnation(self._storage, int(names[-1][:6]) if names else 0)
            if self.checkpoints.names() != names:  # With no lock, the last learner was still at it.
                resumed = self._resumable(config)
            self._storage.write(_CONFIG, format_config(config).encode())
            yield Incarnation(run, number, resumed)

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

    def _resumable(self, config: Config) -> Checkpoint:
        checkpoint = self.checkpoints.load()
        check_resumable(checkpoint.config, config)
        return checkpoint
