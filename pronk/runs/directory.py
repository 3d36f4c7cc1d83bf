"""The layout of a run directory, and how a learner claims one."""

import json
import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from pydantic import ValidationError

from pronk.config.checking import validate_config
from pronk.config.live import redone, still_in_force
from pronk.config.loading import format_config, parse_document
from pronk.config.migrations import migrate
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.errors import InputError, OutageError
from pronk.recipes.recipe import Recipe
from pronk.runs.checkpoint import Checkpoint, incarnation_of
from pronk.runs.checkpoints import Checkpoints
from pronk.runs.disk import DiskStorage
from pronk.runs.incarnations import (
    check_newest,
    claim_incarnation,
    lineage_of,
    marked,
    newest_incarnation,
    run_id,
)
from pronk.runs.reading import read_record
from pronk.runs.replay_files import ReplayFiles
from pronk.runs.storage import open_storage

log = logging.getLogger(__name__)

LogName = Literal["metrics", "episodes", "changes"]

_CONFIG = "config.yaml"
_RECIPE = "recipe.json"
_RESULT = "result.json"
_LOG_FOLDERS = {*get_args(LogName)}
_WRITTEN = {_CONFIG, _RECIPE, _RESULT, *(f"{name}.jsonl" for name in _LOG_FOLDERS)}
_SECONDS_BETWEEN_CHECKS = 20


class Incarnation(NamedTuple):
    """One start of a run's learner, with the checkpoint that it resumes from."""

    run: str
    number: int
    resumed: Checkpoint | None
    given: Config
    """The config that it was started with, which config.yaml holds."""
    is_rewind: bool = False
    recipe: Recipe | None = None

    @property
    def config(self) -> Config:
        """The config that it trains with, which has the changes made earlier in the run."""
        return redone(self.given, self.resumed.progress.changes) if self.resumed else self.given


class RunDirectory:
    """A run's files. Any process may read them, but only the learner with the claim writes."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._storage = open_storage(location)
        self.checkpoints = Checkpoints(self._storage)
        self.replay = ReplayFiles(self._storage)
        self._checked_at = -math.inf

    def __str__(self) -> str:
        return str(self._storage)

    def holds_run(self) -> bool:
        return newest_incarnation(self._storage) > 0

    def run_id(self) -> str:
        return run_id(self._storage)

    def config(self) -> Config:
        """The config that the run was last started with."""
        return validate_config(self.config_document())

    def config_document(self) -> dict[str, Any]:
        """That config as plain data, in today's format."""
        return migrate(parse_document(self._storage.read(_CONFIG) or b"", f"{self}/{_CONFIG}"))

    def recipe(self) -> Recipe:
        """How the run got that config. It is empty if the run has no readable record of that."""
        with suppress(ValidationError):
            return Recipe.model_validate_json(self._storage.read(_RECIPE) or b"")
        return Recipe()

    def result(self) -> dict[str, Any] | None:
        """Returns the contents of result.json, or None if the run has not finished."""
        text = self._storage.read(_RESULT)
        return None if text is None else read_record(text)

    def read_lines(self, log_name: LogName) -> list[dict[str, Any]]:
        """Returns a log's records, oldest first, skipping any that are corrupt."""
        return list(filter(None, map(read_record, self._storage.read_lines(log_name))))

    def lasting_metrics(self) -> list[dict[str, Any]]:
        """Returns the metrics lines that no restart or rewind abandoned, or raises if none."""
        if not (lines := [x for x in self.read_lines("metrics") if not x.get("abandoned")]):
            raise InputError(f"there are no metrics in {self}")
        return lines

    @property
    def folder(self) -> Path | None:
        """The directory's path, or None if it is on object storage."""
        return self._storage.root if isinstance(self._storage, DiskStorage) else None

    @contextmanager
    def claim(
        self,
        config: Config,
        wait_seconds: float = 0,
        resume_from: str = "",
        provenance: Mapping[str, Any] | None = None,
        recipe: Recipe | None = None,
    ) -> Iterator[Incarnation]:
        """Starts a new run here, or the next incarnation of the existing run.

        `resume_from` rewinds to `best` or a checkpoint's name, once for each distinct text. A
        suffix after # is ignored except to make the text distinct. `provenance` is saved with the
        claim. Nothing else in a run that has a checkpoint changes until `begin` is called.
        """
        self.check_not_foreign()  # Check first, since taking the lock creates a file.
        with self._storage.exclusive(wait_seconds):
            names = self.checkpoints.names()
            resumed, is_rewind = self._starting_point(config, resume_from)
            # Checkpoints count too, since they may have been copied here without the rest.
            last = max(self.checkpoints.folders(), default="0")
            run, number = claim_incarnation(self._storage, incarnation_of(last), provenance or {})
            # Without a lock, the previous learner may have saved meanwhile.
            if self.checkpoints.names() != names:
                resumed, is_rewind = self._starting_point(config, resume_from)
            if resumed:
                resumed.progress.changes = still_in_force(resumed.progress.changes, config)
            incarnation = Incarnation(run, number, resumed, config, is_rewind, recipe)
            if not resumed:
                self._write_settings(incarnation)
            yield incarnation

    def begin(self, incarnation: Incarnation) -> None:
        """Commits the incarnation's config and starting checkpoint to the run directory."""
        self.checkpoints.set_aside_the_damaged()
        if resumed := incarnation.resumed:
            self._write_settings(incarnation)
        # Saving a copy as the newest checkpoint makes the rewind survive a restart.
        if resumed and incarnation.is_rewind:
            log.warning("rewinding to checkpoint %s", resumed.name)
            self.checkpoints.save(resumed, incarnation.number)
            self.clear_result()
        mark = partial(marked, resumed.progress.lineage if resumed else {})
        for log_name in get_args(LogName):
            self._storage.edit_last_lines(log_name, mark)

    def check_not_foreign(self) -> None:
        """Raises if the folder holds no run but has a file that a run would overwrite."""
        taken = (_WRITTEN if self.folder else _WRITTEN | _LOG_FOLDERS) & {*self._storage.names()}
        if taken and not (self.holds_run() or self.checkpoints.folders()):
            raise InputError(f"{self} has a {min(taken)} that is not a run's; use another folder")

    def append_lines(
        self, log_name: LogName, records: Iterable[Mapping[str, Any]], incarnation: int
    ) -> None:
        # Object stores charge for each request, and the log's own uploads check this too.
        if self.folder or time.monotonic() > self._checked_at + _SECONDS_BETWEEN_CHECKS:
            self._checked_at = time.monotonic()
            with suppress(OutageError):
                check_newest(self._storage, incarnation)
        lines = "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
        self._storage.append_lines(log_name, lines.encode(), incarnation)

    def write_result(self, result: Mapping[str, Any], incarnation: int) -> None:
        check_newest(self._storage, incarnation)
        self._storage.write(_RESULT, json.dumps(result, indent=2).encode() + b"\n")

    def clear_result(self) -> None:
        self._storage.delete(_RESULT)

    def _write_settings(self, incarnation: Incarnation) -> None:
        self._storage.write(_CONFIG, format_config(incarnation.given).encode())
        if incarnation.recipe:
            self._storage.write(_RECIPE, incarnation.recipe.model_dump_json(indent=2).encode())

    def _starting_point(self, config: Config, resume_from: str) -> tuple[Checkpoint | None, bool]:
        """Returns the checkpoint to start from, and whether starting from it is a rewind."""
        if not (resume_from or self.checkpoints.names()):
            if self.checkpoints.has_had_any():
                raise InputError(
                    f"{self} has had checkpoints, and none is left whole; "
                    "restore one, or use a new run directory"
                )
            if self.holds_run():
                log.warning("%s has no checkpoint yet, so the run starts again", self)
            return None, False
        checkpoint = self.checkpoints.load()
        rewinds = checkpoint.progress.rewinds
        if is_rewind := resume_from not in ("", *rewinds):
            checkpoint = self.checkpoints.load(resume_from.partition("#")[0])
            checkpoint.progress.rewinds = [*rewinds, resume_from]
        elif resume_from:
            log.info("the run has been rewound to %s already", resume_from)
        elif (last := self.checkpoints.folders()[-1]) > self.checkpoints.names()[-1]:
            log.warning("checkpoint %s in %s is incomplete; using %s", last, self, checkpoint.name)
        check_resumable(checkpoint.config, config)
        checkpoint.progress.lineage = lineage_of(checkpoint)
        return checkpoint, is_rewind
