"""A run directory on a file system."""

import errno
import fcntl
import logging
import os
import secrets
import shutil
import stat
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pronk.errors import InputError, OutageError, PronkError, RunError
from pronk.runs.log_buffer import LogBuffer

log = logging.getLogger(__name__)

_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# These errors need someone to fix them. Any other, such as ESTALE or EIO, may be temporary.
_PERMANENT = {
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EINVAL, errno.EILSEQ, errno.ENXIO, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP),
    *_FULL,
}
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}
_ABSENT = FileNotFoundError, NotADirectoryError
_LONGEST_LINE = 2**20
_BLOCK_BYTES = 2**12


@contextmanager
def file_errors(doing: str, lasting: type[PronkError] = InputError) -> Iterator[None]:
    """Raises an `OSError` as an `OutageError` if it may be temporary, and else as `lasting`."""
    try:
        yield
    except OSError as error:
        kind = lasting if error.errno in _PERMANENT else OutageError
        raise kind(f"can't {doing}: {error.strerror or error}") from error


class DiskStorage:
    """A `Storage` on a file system. Writes are atomic and survive a crash or a power cut."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._shown = Path(location).expanduser()
        self.root = self._shown.absolute()  # The user's code may change the working directory.
        self._logs = LogBuffer(self._append)
        self._failed_append_starts: dict[str, int] = {}

    def __str__(self) -> str:
        return str(self._shown)

    def names(self, folder: str = "") -> list[str]:
        with self._reading(folder):
            return sorted(x.name for x in (self.root / folder).iterdir() if x.name[0] != ".")
        return []

    def read(self, name: str) -> bytes | None:
        with self._reading(name):
            return self._regular_file(name).read_bytes()
        return None

    def write(self, name: str, data: bytes) -> None:
        self._logs.flush_before(name)
        path = self.root / name
        # Where there are no locks, another learner may be writing the same file.
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        with self._writing(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                with suppress(OSError):
                    partial.unlink()
            for parent in Path(name).parents:
                _sync_folder(self.root / parent)

    def create(self, name: str, data: bytes) -> bool:
        """Reserves the name with an exclusive create, which needs no lock, and then fills it."""
        path = self.root / name
        with self._writing(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                return False
        try:
            self.write(name, data)
        except PronkError:
            with suppress(OSError):
                path.unlink()
            raise
        return True

    def append_lines(self, log_name: str, lines: bytes, incarnation: int) -> None:
        self._logs.append(log_name, lines, incarnation)

    def read_lines(self, log_name: str) -> Iterator[bytes]:
        """Yields a log's lines, skipping any over 1 MiB, which Pronk can't have written."""
        name = f"{log_name}.jsonl"
        with self._reading(name), self._regular_file(name).open("rb") as file:
            at_start = True
            while piece := file.readline(_LONGEST_LINE):
                if at_start and piece.endswith(b"\n"):
                    yield piece[:-1]
                at_start = piece.endswith(b"\n")

    def edit_last_lines(self, log_name: str, edit: Callable[[bytes], bytes | None]) -> None:
        """Edits in place, since a log may be gigabytes. A crash can harm only the edited lines."""
        name, edited = f"{log_name}.jsonl", deque[bytes]()
        with self._writing(name):
            if not (self.root / name).is_file():
                return
            with (self.root / name).open("r+b") as file:
                end = _line_start(file, file.seek(0, os.SEEK_END))
                while end:
                    start = file.seek(_line_start(file, end - 1))
                    if (line := edit(file.read(end - 1 - start))) is None:
                        break
                    edited.appendleft(line + b"\n")
                    end = start
                file.seek(end)
                file.writelines(edited)
                file.truncate()

    def delete(self, name: str) -> None:
        path = self.root / name
        with self._writing(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @contextmanager
    def exclusive(self, wait_seconds: float) -> Iterator[None]:
        """Locks the folder, creating it if needed. The lock file's contents are never touched."""
        with ExitStack() as stack:
            with file_errors(f"use {self} as a run directory"):
                self.root.mkdir(parents=True, exist_ok=True)
                lock = os.open(self.root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
                stack.callback(os.close, lock)
                self._lock(lock, wait_seconds)
            stack.callback(self._logs.flush)
            yield

    def _lock(self, descriptor: int, wait_seconds: float) -> None:
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    # A caller that waits expects the other learner to exit, so a retry may succeed.
                    kind = RunError if wait_seconds else InputError
                    raise kind(f"another learner is training in {self}") from None
                time.sleep(0.1)
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                return log.warning(
                    "the file system of %s has no file locks (flock: %s), so a second learner "
                    "started there will take over the run instead of being refused",
                    self,
                    error.strerror,
                )

    def _append(self, log_name: str, lines: bytes, incarnation: int) -> None:
        """Appends lines to a log, replacing any partial line that a crash left at its end."""
        name = f"{log_name}.jsonl"
        with self._writing(name), (self.root / name).open("a+b") as file:
            size = file.tell()
            if (end := _line_start(file, size)) < size:
                file.truncate(end)
            # A failed attempt may have written some of these lines, which must not be repeated.
            start = min(end, self._failed_append_starts.setdefault(name, end))
            file.seek(start)
            written = file.read(min(end - start, len(lines)))
            file.write(lines.removeprefix(written))
        del self._failed_append_starts[name]

    def _regular_file(self, name: str) -> Path:
        """Returns the file's path. A pipe or device is refused, since reading it might block."""
        mode = (path := self.root / name).stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise InputError(f"can't read {path}: it is not a regular file")
        return path

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """Ignores a missing file, and raises for an unreadable one, which must not look absent."""
        with file_errors(f"read {self._shown / name}"), suppress(*_ABSENT):
            yield

    def _writing(self, name: str) -> AbstractContextManager[None]:
        return file_errors(f"write {self._shown / name}", RunError)


def _line_start(file: BinaryIO, end: int) -> int:
    """The offset just after the last newline before `end`, or 0."""
    while end:
        start = file.seek(max(0, end - _BLOCK_BYTES))
        if (found := file.read(end - start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0


def _sync_folder(path: Path) -> None:
    """Syncs a folder where possible. Some network and FUSE file systems don't support it."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in _FULL:
            raise
