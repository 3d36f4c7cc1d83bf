"""A run directory on a file system."""

import fcntl
import mmap
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pronk.errors import InputError, RunError


class DiskStorage:
    """What has been written survives a crash or a power cut, whole."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._root = Path(location).expanduser()

    def __str__(self) -> str:
        return str(self._root)

    def names(self, folder: str = "") -> list[str]:
        with self._reading(folder):
            return sorted(x.name for x in (self._root / folder).iterdir() if x.name[0] != ".")
        return []

    def read(self, name: str) -> bytes | None:
        with self._reading(name):
            return (self._root / name).read_bytes()
        return None

    def write(self, name: str, data: bytes) -> None:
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

    def create(self, name: str, data: bytes) -> bool:
        """The lock keeps any other writer from coming between the look and the write."""
        if is_new := not (self._root / name).exists():
            self.write(name, data)
        return is_new

    def append_lines(self, log_name: str, lines: bytes, incarnation: int) -> None:
        """They replace any half line that a crash left at the log's end."""
        name = f"{log_name}.jsonl"
        with self._writing(name), (self._root / name).open("a+b") as file:
            start = file.seek(max(0, file.tell() - 2**16))
            if (tail := file.read()) and not tail.endswith(b"\n"):
                file.truncate(start + tail.rfind(b"\n") + 1)
            file.write(lines)

    def read_lines(self, log_name: str) -> list[bytes]:
        return (self.read(f"{log_name}.jsonl") or b"").split(b"\n")[:-1]

    def edit_last_lines(self, log_name: str, edit: Callable[[bytes], bytes | None]) -> None:
        """In place, since a log may be gigabytes long. A crash can harm only those lines."""
        name, edited = f"{log_name}.jsonl", deque[bytes]()
        if not (self._root / name).is_file() or not (self._root / name).stat().st_size:
            return
        with self._writing(name), (self._root / name).open("r+b") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                end = text.rfind(b"\n") + 1
                while end:
                    start = text.rfind(b"\n", 0, end - 1) + 1
                    if (line := edit(text[start : end - 1])) is None:
                        break
                    edited.appendleft(line + b"\n")
                    end = start
            file.seek(end)
            file.writelines(edited)
            file.truncate()

    def delete(self, name: str) -> None:
        path = self._root / name
        with self._writing(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @contextmanager
    def exclusive(self, wait_seconds: float) -> Iterator[None]:
        """Also makes the folder, if need be."""
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            lock = (self._root / ".lock").open("w")
        except OSError as error:
            raise InputError(f"can't use {self} as a run directory: {error.strerror}") from None
        deadline = time.monotonic() + wait_seconds
        with lock:
            while not _try_lock(lock.fileno()):
                if time.monotonic() >= deadline:
                    # Whoever waits expects the other to leave, so it is worth trying again.
                    kind = RunError if wait_seconds else InputError
                    raise kind(f"another learner is training in {self}")
                time.sleep(0.1)
            yield

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """Only what isn't there is passed over: what can't be read must not look absent."""
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                yield
        except OSError as error:
            raise InputError(f"can't read {self._root / name}: {error.strerror}") from None

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"can't write {self._root / name}: {error.strerror}") from error


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
