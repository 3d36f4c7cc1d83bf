"""A run's saved replay buffer. It is written and read in pieces, since it may fill the memory."""

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

import safetensors.numpy
from pydantic import BaseModel, ValidationError

from pronk.data.nesting import Parts
from pronk.errors import PronkError
from pronk.runs.checkpoint import DamagedError
from pronk.runs.incarnations import check_newest
from pronk.runs.storage import Storage

_FOLDER = "replay"
_INDEX = "index.json"


class SavedReplay(BaseModel):
    """The file that is written last, and so commits the pieces."""

    env_steps: int
    meaning: str
    """The settings on which the meaning of its steps depends."""
    checksums: list[int]
    name: str = ""


class ReplayFiles:
    """Only the latest copy is kept, in a folder that is named after the checkpoint beside it."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def save(self, saved: SavedReplay, pieces: Iterable[Parts], incarnation: int) -> None:
        """Fills in the checksums. A failed save leaves the previous copy as it was."""
        folder = f"{_FOLDER}/{saved.name}"
        try:
            for number, piece in enumerate(pieces):
                data = safetensors.numpy.save(piece)
                self._storage.write(f"{folder}/{number}.safetensors", data)
                saved.checksums.append(zlib.crc32(data))
            check_newest(self._storage, incarnation)
            self._storage.write(f"{folder}/{_INDEX}", saved.model_dump_json().encode())
        except PronkError:
            with suppress(PronkError):
                self._storage.delete(folder)
            raise
        for name in self._storage.names(_FOLDER):
            if name < saved.name and re.fullmatch(r"\d{6}-\d{8}", name):
                self._storage.delete(f"{_FOLDER}/{name}")

    def newest(self) -> SavedReplay | None:
        for name in reversed(self._storage.names(_FOLDER)):
            with suppress(ValidationError):  # Its save was cut short.
                text = self._storage.read(f"{_FOLDER}/{name}/{_INDEX}") or b""
                return SavedReplay.model_validate_json(text).model_copy(update={"name": name})
        return None

    def pieces(self, saved: SavedReplay) -> Iterator[Parts]:
        for number, checksum in enumerate(saved.checksums):
            file = f"{_FOLDER}/{saved.name}/{number}.safetensors"
            data = self._storage.read(file) or b""
            if zlib.crc32(data) != checksum:
                raise DamagedError(f"{file} doesn't match its checksum")
            yield safetensors.numpy.load(data)
