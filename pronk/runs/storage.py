"""The files of a run directory, by names relative to it."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pronk.errors import InputError, RunError


class Storage:
    """A folder on a file system. What has been written survives a crash or a power cut, whole."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._root = Path(location).expanduser()

    def __str__(self) -> str:
        return str(self._root)

    def names(self, folder: str = "") -> list[str]:
        """What is in `folder` and not hidden, sorted; nothing if there is no such folder."""
        path = self._root / folder
        return sorted(child.name for child in path.glob("[!.]*"))

    def read(self, name: str) -> bytes | None:
        try:
            return (self._root / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, data: bytes) -> None:
        """Replaces the file all at once."""
        path = self._root / name
        partial = path.with_name(f".{path.name}.partial")
        with self._writing(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            for parent in Path(name).parents:
                _sync_folder(self._root / parent)

    def append_lines(self, name: str, lines: bytes) -> None:
        """Adds whole lines to a log, in place of any half line that a crash left at its end."""
        with self._writing(name), (self._root / name).open("a+b") as file:
            start = file.seek(max(0, file.tell() - 2**16))
            if (tail := file.read()) and not tail.endswith(b"\n"):
                file.truncate(start + tail.rfind(b"\n") + 1)
            file.write(lines)

    def delete(self, name: str) -> None:
        """Removes a file, or a folder with all that is in it, if it is there."""
        path = self._root / name
        with self._writing(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Makes the folder if need be, and keeps other learners out of it."""
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            lock = (self._root / ".lock").open("w")
        except OSError as error:
            raise InputError(f"can't use {self} as a run directory: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another learner is training in {self}") from None
            yield

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"can't write {self._root / name}: {error.strerror}") from error


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
