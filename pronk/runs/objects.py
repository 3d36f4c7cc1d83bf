"""A run directory on object storage, which has no rename, append or lock."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import takewhile

import fsspec

from pronk.errors import InputError, OutageError
from pronk.extras import install_command

log = logging.getLogger(__name__)

_SEGMENT_BYTES = 2**17


@dataclass
class _Segment:
    """The newest part of a log. It is written again with each new line, until it is full."""

    serial: int = 1
    data: bytes = b""


class ObjectStorage:
    """Gets its endpoint and keys as the fsspec driver does: from the environment, not the URL."""

    def __init__(self, url: str) -> None:
        if re.search(r"://[^/]*:.*@|\?", url):
            raise InputError(
                "a run directory's URL can't hold a password or a query, which "
                "logs would show; give keys and endpoints in environment variables"
            )
        self._url = url.rstrip("/")
        self._has_written = False
        self._segments: defaultdict[tuple[str, int], _Segment] = defaultdict(_Segment)
        try:
            self._files, self._root = fsspec.url_to_fs(
                self._url, use_listings_cache=False, skip_instance_cache=True
            )
        except (ImportError, ValueError) as error:
            lacks_s3 = isinstance(error, ImportError) and self._url.startswith("s3://")
            cause = f"it needs s3fs: {install_command('s3')}" if lacks_s3 else error
            raise InputError(f"can't use {self} as a run directory: {cause}") from None

    def __str__(self) -> str:
        return self._url

    def names(self, folder: str = "") -> list[str]:
        path = self._path(folder)
        with self._doing("list", folder), suppress(FileNotFoundError):
            children = {child.rstrip("/") for child in self._files.ls(path, detail=False)} - {path}
            names = (child.rpartition("/")[2] for child in children)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def read(self, name: str) -> bytes | None:
        with self._doing("read", name), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._path(name)))
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._doing("write", name):
            self._files.pipe_file(self._path(name), data)
        self._has_written = True

    def create(self, name: str, data: bytes) -> bool:
        with self._doing("create", name):
            try:
                self._files.pipe_file(self._path(name), data, mode="create")
            except OSError:  # Only for some servers' answers do drivers raise FileExistsError.
                if self._files.exists(self._path(name)):
                    return False
                raise
        return True

    def delete(self, name: str) -> None:
        # One by one, since `rm` would take brackets in a run's name for a pattern.
        with self._doing("delete", name):
            for path in self._files.find(self._path(name)):
                with suppress(FileNotFoundError):
                    self._files.rm_file(path)

    def append_lines(self, log_name: str, lines: bytes, incarnation: int) -> None:
        """Lines that can't be written now go with the next: an outage shouldn't end a run."""
        segment = self._segments[log_name, incarnation]
        segment.data += lines
        try:
            self.write(f"{log_name}/{incarnation:06}-{segment.serial:08}.jsonl", segment.data)
        except OutageError as error:
            log.warning("%s", error)
            return
        if len(segment.data) >= _SEGMENT_BYTES:
            segment.serial, segment.data = segment.serial + 1, b""

    def read_lines(self, log_name: str) -> list[bytes]:
        segments = (self.read(f"{log_name}/{name}") or b"" for name in self.names(log_name))
        return [line for segment in segments for line in segment.splitlines()]

    def edit_last_lines(self, log_name: str, edit: Callable[[bytes], bytes | None]) -> None:
        for name in reversed(self.names(log_name)):
            lines = (self.read(f"{log_name}/{name}") or b"").splitlines()
            edited = list(takewhile(lambda line: line is not None, map(edit, reversed(lines))))
            kept = lines[: len(lines) - len(edited)]
            if edited:
                data = b"".join(line + b"\n" for line in filter(None, [*kept, *edited[::-1]]))
                self.write(f"{log_name}/{name}", data)
            if kept:
                return

    def exclusive(self, wait_seconds: float) -> AbstractContextManager[None]:
        """The newest incarnation wins instead."""
        return nullcontext()

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _doing(self, verb: str, name: str) -> Iterator[None]:
        """Each driver has exceptions of its own. Later on, even a refusal may be a key's expiry."""
        try:
            yield
        except Exception as error:
            refused = isinstance(error, PermissionError | FileNotFoundError)
            kind = InputError if refused and not self._has_written else OutageError
            raise kind(f"can't {verb} {self}/{name}: {error}") from error
