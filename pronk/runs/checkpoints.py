"""A run's checkpoints: immutable folders, each committed by the manifest that is written last."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from pronk.config.policy_overrides import config_for_playing
from pronk.errors import InputError, PronkError, suggest
from pronk.runs.checkpoint import (
    MANIFEST,
    Checkpoint,
    DamagedError,
    Manifest,
    from_files,
    read_manifest,
    to_files,
)
from pronk.runs.incarnations import check_newest
from pronk.runs.jackpots import without_jackpots
from pronk.runs.progress import EvaluationResult
from pronk.runs.storage import Storage

log = logging.getLogger(__name__)

_FOLDER = "checkpoints"
_HAS_SAVED = "incarnations/has-saved"
_DAMAGED = "damaged.txt"
_EVALUATION = "evaluation.json"


class _Score(NamedTuple):
    shown: float
    overall: float
    by_task: Mapping[str, float]

    @classmethod
    def of(cls, result: EvaluationResult) -> "_Score":
        tasks = result.task_return_means
        each = np.reshape(result.returns or [result.return_mean], (len(tasks) or 1, -1)).tolist()
        means = [mean(without_jackpots(returns)) for returns in each]
        return cls(result.return_mean, mean(means), dict(zip(tasks, means, strict=False)))


class Checkpoints:
    """The checkpoints of one run directory. Their names sort by age."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._saved = 0
        self._skipped: dict[str, str] = {}
        # These are caches: a long run keeps hundreds of checkpoints, and object storage is slow.
        self._committed: set[str] = set()
        self._manifests: dict[str, Manifest] = {}
        self._evaluated: dict[str, EvaluationResult | None] = {}
        self._unwritten: dict[str, EvaluationResult] = {}

    def names(self) -> list[str]:
        """Returns the committed checkpoints that are not marked as damaged, oldest first."""
        folders = self.folders()
        self._committed &= set(folders)
        for name in set(folders) - self._committed:
            if MANIFEST in (files := self._files(name)) and _DAMAGED not in files:
                self._committed.add(name)
        return sorted(self._committed)

    def folders(self) -> list[str]:
        """Returns all checkpoint folders, complete or not, except any that the user added."""
        return [name for name in self._storage.names(_FOLDER) if re.fullmatch(r"\d{6}-\d{8}", name)]

    def save(self, checkpoint: Checkpoint, incarnation: int) -> str:
        """Saves a checkpoint and returns its name. A failed save leaves no files behind."""
        self._saved += 1
        name = f"{incarnation:06}-{self._saved:08}"
        try:
            for file, data in to_files(checkpoint).items():
                if file == MANIFEST:
                    check_newest(self._storage, incarnation)
                self._storage.write(f"{_FOLDER}/{name}/{file}", data)
        except PronkError:
            with suppress(PronkError):
                self._delete(name)
            raise
        if self._storage.read(_HAS_SAVED) is None:
            self._storage.write(_HAS_SAVED, b"")
        return name

    def save_evaluation(self, name: str, evaluation: EvaluationResult) -> None:
        """Records an evaluation. If the write fails, it still counts and `prune` retries it."""
        self._evaluated[name] = self._unwritten[name] = evaluation
        self._write_evaluations()

    def has_had_any(self) -> bool:
        """Whether the run has ever saved a checkpoint.

        Any folder but an incarnation's first is proof, since a complete save came before it.
        """
        has_later = any(not name.endswith("-00000001") for name in self.folders())
        return has_later or self._storage.read(_HAS_SAVED) is not None

    def load(self, which: str = "newest", overrides: Mapping[str, Any] | None = None) -> Checkpoint:
        """Loads `newest`, `best` or a name. The first two skip damaged checkpoints.

        `overrides` change its config, within what a trained policy allows.
        """
        names = self.names()
        if which in names:
            return self._load(which, overrides)
        if not names:
            raise InputError(f"there is no checkpoint in {self._storage}")
        if which not in ("newest", "best"):
            hint = suggest(which, ["newest", "best", *names])
            raise InputError(f"there is no checkpoint {which!r} in {self._storage}{hint}")
        candidates = self._by_score(names) if which == "best" else names[::-1]
        if which == "best" and self.newest_settings().get("constraints"):
            scores = self._scores(names)
            candidates = [name for name in candidates if name in scores]
            if not candidates:
                raise InputError(
                    f"no checkpoint in {self._storage} is known to keep to the run's constraints, "
                    "so none is the best; train for longer, or take the newest"
                )
        *preferred, last = candidates
        for name in preferred:
            try:
                return self._load(name, overrides)
            except DamagedError as error:
                log.warning("%s; trying the next", error)
                self._skipped[name] = str(error)
        return self._load(last, overrides)

    def best(self) -> tuple[str, float | None] | None:
        """Returns the name and the score of the best checkpoint, if there is any."""
        if not (names := self.names()):
            return None
        name = self._by_score(names)[0]
        score = self._scores(names).get(name)
        return name, score.shown if score else None

    def newest_settings(self) -> dict[str, Any]:
        """Returns the newest checkpoint's config as plain data, which is empty if there is none."""
        manifests = self._readable(self.names())
        return manifests[max(manifests)].config if manifests else {}

    def set_aside_the_damaged(self) -> None:
        """Marks the checkpoints that `load` skipped as damaged, so they are kept but ignored."""
        for name, reason in self._skipped.items():
            self._storage.write(f"{_FOLDER}/{name}/{_DAMAGED}", f"{reason}\n".encode())
            self._committed.discard(name)

    def prune(self, keep: int, period_seconds: float | None = None, pinned: str = "") -> None:
        """Deletes old and half-written checkpoints.

        It keeps the `keep` newest, `pinned`, the first of each period, and the best of each task.
        """
        self._write_evaluations()
        names = self.names()
        kept = {*names[-keep:], pinned}
        for last in {m.task: name for name, m in self._readable(names).items()}.values():
            kept.add(self._by_score([name for name in names if name <= last])[0])
        if period_seconds:
            manifests = self._readable(names[::-1]).items()
            kept |= set({m.saved_at // period_seconds: name for name, m in manifests}.values())
        for name in self.folders():
            # A folder after the newest checkpoint may be one that a newer learner is still writing.
            is_older = name < max(names, default="")
            if name not in kept and is_older and _DAMAGED not in self._files(name):
                self._delete(name)

    def _write_evaluations(self) -> None:
        for name, evaluation in list(self._unwritten.items()):
            text = evaluation.model_dump_json()
            self._storage.write(f"{_FOLDER}/{name}/{_EVALUATION}", text.encode())
            del self._unwritten[name]

    def _files(self, name: str) -> list[str]:
        return self._storage.names(f"{_FOLDER}/{name}")

    def _delete(self, name: str) -> None:
        self._committed.discard(name)
        self._manifests.pop(name, None)
        self._evaluated.pop(name, None)
        self._storage.delete(f"{_FOLDER}/{name}/{MANIFEST}")
        self._storage.delete(f"{_FOLDER}/{name}")

    def _by_score(self, names: list[str]) -> list[str]:
        """Sorts best first. Checkpoints without a score come last, and the newer wins a tie."""
        scores = self._scores(names)
        ranks = {name: x.overall for name, x in scores.items()}
        if scores and all(x.by_task for x in scores.values()):
            newest = self._manifests[max(self._readable(names))].progress
            if newest.task_units:
                ranks = {name: newest.balanced(x.by_task) for name, x in scores.items()}
        return sorted(names, key=lambda n: (n in ranks, ranks.get(n), n), reverse=True)

    def _scores(self, names: list[str]) -> dict[str, _Score]:
        """Returns the evaluation returns if the run evaluates, and otherwise the training scores.

        A score from before a change of the environment's settings is not comparable, and counts as
        none. So does that of a policy which breaks a constraint.
        """
        manifests = self._readable(names)
        settings = {name: (m.task, m.attributes) for name, m in manifests.items()}
        newest = settings.get(max(settings, default=""))
        manifests = {name: m for name, m in manifests.items() if settings[name] == newest}
        if manifests and manifests[max(manifests)].evaluates:
            results = {name: x for name in manifests if (x := self._evaluation_of(name))}
            if results or manifests[max(manifests)].config.get("constraints"):
                return {
                    name: _Score.of(x)
                    for name, x in results.items()
                    if x.is_within_limits or manifests[name].progress.has_passed_check
                }
        return {
            name: _Score(m.progress.score, m.progress.score, m.progress.task_scores)
            for name, m in manifests.items()
            if m.progress.score is not None
        }

    def _evaluation_of(self, name: str) -> EvaluationResult | None:
        if name not in self._evaluated:
            try:
                text = self._read(name, _EVALUATION)
                self._evaluated[name] = EvaluationResult.model_validate_json(text)
            except ValidationError:  # It has none, or a damaged one.
                self._evaluated[name] = None
        return self._evaluated[name]

    def _readable(self, names: list[str]) -> dict[str, Manifest]:
        for name in set(names) - self._manifests.keys():
            with suppress(DamagedError), self._naming(name):
                self._manifests[name] = read_manifest(self._read(name, MANIFEST))
        return {name: self._manifests[name] for name in names if name in self._manifests}

    def _load(self, name: str, overrides: Mapping[str, Any] | None) -> Checkpoint:
        config = None
        if overrides:
            with self._naming(name):
                saved = read_manifest(self._read(name, MANIFEST)).config
            config = config_for_playing(saved, overrides)
        with self._naming(name):
            return from_files(lambda file: self._read(name, file), name, config)

    def _read(self, name: str, file: str) -> bytes:
        return self._storage.read(f"{_FOLDER}/{name}/{file}") or b""

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"checkpoint {name} in {self._storage} {error}") from None
