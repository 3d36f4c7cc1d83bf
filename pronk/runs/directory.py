"""What is where in a run directory."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from pronk.config.loading import format_config, parse_config
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.errors import InputError
from pronk.runs.checkpoints import Checkpoint, Checkpoints
from pronk.runs.storage import Storage

_CONFIG = "config.yaml"
_RESULT = "result.json"
_INCARNATIONS = "incarnations"


class Incarnation(NamedTuple):
    """One life of a run's learner."""

    run: str
    number: int
    resumed: Checkpoint | None


class RunDirectory:
    """Anyone may read one. Only the learner that has claimed it writes."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._storage = Storage(location)
        self.checkpoints = Checkpoints(self._storage)

    def __str__(self) -> str:
        return str(self._storage)

    def holds_run(self) -> bool:
        return bool(self._storage.names(_INCARNATIONS))

    def config(self, overrides: Mapping[str, Any] | None = None) -> Config:
        """The config that the run was last started with, changed by `overrides`."""
        return parse_config(self._storage.read(_CONFIG) or b"", f"{self}/{_CONFIG}", overrides)

    def result(self) -> dict[str, Any] | None:
        """What a finished run ended with."""
        text = self._storage.read(_RESULT)
        return None if text is None else dict(json.loads(text))

    @contextmanager
    def claim(self, config: Config) -> Iterator[Incarnation]:
        """Starts a run here, or the next incarnation of the one that is here."""
        with self._storage.exclusive():
            resumed = self.checkpoints.load() if self.checkpoints.names() else None
            if resumed:
                check_resumable(resumed.config, config)
            elif not self.holds_run() and _CONFIG in self._storage.names():
                raise InputError(f"{self} has a {_CONFIG} that is not a run's; use another folder")
            yield self._incarnate(config, resumed)

    def append_metrics(self, line: Mapping[str, Any]) -> None:
        self._storage.append_lines("metrics.jsonl", _json_lines([line]))

    def append_episodes(self, episodes: Iterable[Mapping[str, Any]]) -> None:
        self._storage.append_lines("episodes.jsonl", _json_lines(episodes))

    def write_result(self, result: Mapping[str, Any]) -> None:
        self._storage.write(_RESULT, json.dumps(result, indent=2).encode() + b"\n")

    def clear_result(self) -> None:
        self._storage.delete(_RESULT)

    def _incarnate(self, config: Config, resumed: Checkpoint | None) -> Incarnation:
        claims = self._storage.names(_INCARNATIONS)
        # Checkpoints count too, since they may have been copied here without the rest.
        number = 1 + max((int(name[:6]) for name in claims + self.checkpoints.names()), default=0)
        run = uuid.uuid4().hex
        if claims:
            run = json.loads(self._storage.read(f"{_INCARNATIONS}/{claims[0]}") or b"")["run"]
        self._storage.write(f"{_INCARNATIONS}/{number:06}.json", _json_lines([{"run": run}]))
        self._storage.write(_CONFIG, format_config(config).encode())
        return Incarnation(run, number, resumed)


def _json_lines(records: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records).encode()
