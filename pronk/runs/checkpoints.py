"""Checkpoints: immutable folders of safetensors files, each committed by a manifest."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import safetensors.numpy
from google.protobuf import json_format
from pydantic import BaseModel, JsonValue

from pronk.config.run import Config
from pronk.errors import InputError, suggest
from pronk.runs.incarnations import check_newest
from pronk.runs.progress import Progress
from pronk.runs.storage import Storage
from pronk.spaces import Array, Spaces
from pronk.v1 import spaces_pb2
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FOLDER = "checkpoints"
_MANIFEST = "manifest.json"
_PARTS = ("network", "training")


@dataclass(frozen=True)
class Checkpoint:
    """All the state of a run."""

    config: Config
    spaces: Spaces
    progress: Progress
    network: Mapping[str, Array]
    training: Mapping[str, Array]
    """What only the learner needs: the optimizer's, algorithm's and batch connectors' state."""
    name: str = ""
    """Given when it is saved."""


class _Manifest(BaseModel):
    format_version: int
    config: Config
    spaces: dict[str, JsonValue]
    progress: Progress
    sha256: dict[str, str]


class _DamagedError(InputError):
    pass


class Checkpoints:
    """Those of one run directory."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._saved = 0

    def names(self) -> list[str]:
        """Of those that were committed, oldest first."""
        return [n for n in self._folders() if _MANIFEST in self._storage.names(f"{_FOLDER}/{n}")]

    def save(self, checkpoint: Checkpoint, incarnation: int) -> str:
        """Returns its name, INCARNATION-SERIAL. Names sort by age."""
        self._saved += 1
        name = f"{incarnation:06}-{self._saved:08}"
        folder, digests = f"{_FOLDER}/{name}", {}
        for part in _PARTS:
            blob = safetensors.numpy.save(dict(getattr(checkpoint, part)))
            digests[part] = hashlib.sha256(blob).hexdigest()
            self._storage.write(f"{folder}/{part}.safetensors", blob)
        manifest = _Manifest(
            format_version=FORMAT_VERSION,
            config=checkpoint.config,
            spaces=json_format.MessageToDict(encode_spaces(checkpoint.spaces)),
            progress=checkpoint.progress,
            sha256=digests,
        )
        check_newest(self._storage, incarnation)
        self._storage.write(f"{folder}/{_MANIFEST}", manifest.model_dump_json(indent=2).encode())
        return name

    def load(self, which: str = "newest") -> Checkpoint:
        """Takes `newest`, `best` or a name. The first two pass over damaged checkpoints."""
        names = self.names()
        if which in names:
            return self._load(which)
        if not names:
            raise InputError(f"there is no checkpoint in {self._storage}")
        if which not in ("newest", "best"):
            hint = suggest(which, ["newest", "best", *names])
            raise InputError(f"there is no checkpoint {which!r} in {self._storage}{hint}")
        *preferred, last = self._by_score() if which == "best" else names[::-1]
        for name in preferred:
            try:
                return self._load(name)
            except _DamagedError as error:
                log.warning("%s; trying the next", error)
        return self._load(last)

    def prune(self, keep: int) -> None:
        """Deletes all but the `keep` newest and the best, and what crashes left half written."""
        names = self.names()
        kept = {*names[-keep:], *self._by_score()[:1]}
        for name in self._folders():
            # One after the newest may be a successor's, still being written.
            if name not in kept and name < max(names, default=""):
                self._storage.delete(f"{_FOLDER}/{name}/{_MANIFEST}")
                self._storage.delete(f"{_FOLDER}/{name}")

    def _folders(self) -> list[str]:
        """Leaves out any that the user has put here, such as a copy to keep."""
        return [name for name in self._storage.names(_FOLDER) if re.fullmatch(r"\d{6}-\d{8}", name)]

    def _by_score(self) -> list[str]:
        """Best first. Those without a score come last, and the newer wins a tie."""
        scores = dict(self._scores())
        return sorted(self.names(), key=lambda n: (n in scores, scores.get(n), n), reverse=True)

    def _scores(self) -> Iterator[tuple[str, float]]:
        for name in self.names():
            try:
                score = self._manifest(name).progress.score
            except _DamagedError:
                continue
            if score is not None:
                yield name, score

    def _manifest(self, name: str) -> _Manifest:
        try:
            document = json.loads(self._storage.read(f"{_FOLDER}/{name}/{_MANIFEST}") or b"")
            version = document["format_version"]
            if version <= FORMAT_VERSION:
                return _Manifest.model_validate(document)
        except (ValueError, KeyError, TypeError):
            raise self._damaged(name, f"{_MANIFEST} can't be read") from None
        raise InputError(
            f"checkpoint {name} in {self._storage} has format_version {version}, and this Pronk "
            f"reads up to {FORMAT_VERSION}; upgrade Pronk"
        )

    def _load(self, name: str) -> Checkpoint:
        manifest, parts = self._manifest(name), {}
        for part in _PARTS:
            blob = self._storage.read(f"{_FOLDER}/{name}/{part}.safetensors") or b""
            if hashlib.sha256(blob).hexdigest() != manifest.sha256.get(part):
                raise self._damaged(name, f"{part}.safetensors doesn't match its checksum")
            parts[part] = safetensors.numpy.load(blob)
        try:
            spaces = decode_spaces(json_format.ParseDict(manifest.spaces, spaces_pb2.Spaces()))
        except (json_format.ParseError, MalformedError):
            raise self._damaged(name, "its spaces can't be read") from None
        return Checkpoint(manifest.config, spaces, manifest.progress, name=name, **parts)

    def _damaged(self, name: str, how: str) -> _DamagedError:
        return _DamagedError(f"checkpoint {name} in {self._storage} is damaged: {how}")
