"""A run directory on object storage, which has no rename, append or lock."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import takewhile

import fsspec

from pronk.errors import InputError, OutageError
from pronk.host.extras import install_command
from pronk.runs.heartbeat import beating, wait_for_previous
from pronk.runs.incarnations import newest_incarnation
from pronk.runs.log_buffer import LogBuffer

# Longer than the default time between checkpoints, each of which ends a segment anyway.
_SEGMENT_SECONDS = 120
_SEGMENTS_AT_ONCE = 32
_EXTRAS = {
    **dict.fromkeys(["s3", "s3a"], ("s3", "s3fs")),
    **dict.fromkeys(["gs", "gcs"], ("gcs", "gcsfs")),
    **dict.fromkeys(["az", "abfs", "abfss"], ("azure", "adlfs")),
}
_ABSENT = (FileNotFoundError, NotADirectoryError)


class ObjectStorage:
    """A `Storage` on fsspec. The endpoint and keys come from the environment, not the URL."""

    def __init__(self, url: str) -> None:
        if re.search(r"://[^/]*:.*@|\?", url):
            raise InputError(
                "a run directory's URL can't hold a password or a query, which "
                "logs would show; give keys and endpoints in environment variables"
            )
        self._url = url.rstrip("/")
        self._has_written = False
        self._logs = LogBuffer(self._write_segment)
        self._segments_written = Counter[tuple[str, int]]()
        try:
            self._files, self._root = fsspec.url_to_fs(
                self._url, use_listings_cache=False, skip_instance_cache=True
            )
        except (ImportError, ValueError, TypeError) as error:
            cause = _missing_driver(self._url) or error
            raise InputError(f"can't use {self} as a run directory: {cause}") from None
        except Exception as error:  # Some drivers connect at once.
            raise OutageError(f"can't reach {self}: {error}") from error

    def __str__(self) -> str:
        return self._url

    def names(self, folder: str = "") -> list[str]:
        path = self._path(folder)
        with self._doing("list", folder), suppress(*_ABSENT):
            children = {child.rstrip("/") for child in self._files.ls(path, detail=False)} - {path}
            names = (child.rpartition("/")[2] for child in children)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def read(self, name: str) -> bytes | None:
        with self._doing("read", name), suppress(*_ABSENT):
            return bytes(self._files.cat_file(self._path(name)))
        return None

    def write(self, name: str, data: bytes) -> None:
        self._logs.flush_before(name)
        with self._doing("write", name):
            self._put(name, data)
        self._has_written = True

    def create(self, name: str, data: bytes) -> bool:
        with self._doing("create", name):
            try:
                self._put(name, data, mode="create")
            except Exception:  # Only for some servers' answers do drivers raise FileExistsError.
                if self._files.exists(self._path(name)):
                    return False
                raise
        return True

    def delete(self, name: str) -> None:
        # One by one, since `rm` would take brackets in a run's name for a pattern.
        path = self._path(name)
        with self._doing("delete", name):
            for file in self._files.find(path):
                with suppress(FileNotFoundError):
                    self._files.rm_file(file)
            if self._files.isdir(path):  # Only where folders are real does an empty one remain.
                for folder in sorted({path, *self._files.find(path, withdirs=True)}, reverse=True):
                    with suppress(OSError, ValueError):  # s3fs refuses a folder's placeholder.
                        self._files.rmdir(folder)

    def append_lines(self, log_name: str, lines: bytes, incarnation: int) -> None:
        self._logs.append(log_name, lines, incarnation)

    def read_lines(self, log_name: str) -> Iterator[bytes]:
        """Fetches several segments at once, where the driver can."""
        names = [f"{log_name}/{name}" for name in self.names(log_name)]
        for first in range(0, len(names), _SEGMENTS_AT_ONCE):
            group = names[first : first + _SEGMENTS_AT_ONCE]
            whole = [None] * len(group)
            with self._doing("read", log_name):
                segments = self._files.cat_ranges([*map(self._path, group)], whole, whole)
            for name, segment in zip(group, segments, strict=True):
                # The driver returns a failure in the data's place.
                data = self.read(name) if isinstance(segment, BaseException) else segment
                yield from bytes(data or b"").splitlines()

    def edit_last_lines(self, log_name: str, edit: Callable[[bytes], bytes | None]) -> None:
        for name in reversed(self.names(log_name)):
            lines = (self.read(f"{log_name}/{name}") or b"").splitlines()
            edited = list(takewhile(lambda line: line is not None, map(edit, reversed(lines))))
            kept = lines[: len(lines) - len(edited)]
            if (changed := [*kept, *edited[::-1]]) != lines:
                data = b"".join(line + b"\n" for line in filter(None, changed))
                self.write(f"{log_name}/{name}", data)
            if kept:
                return

    @contextmanager
    def exclusive(self, wait_seconds: float) -> Iterator[None]:
        """Buffers log lines during the block. There is no lock: the newest incarnation wins.

        Learners that may wait, as the chart's do, first let the previous one finish.
        """
        wait_for_previous(self, wait_seconds)
        self._logs.period_seconds = _SEGMENT_SECONDS
        # The heartbeat has a client of its own, so that it never flushes the logs.
        with beating(ObjectStorage(self._url)) if wait_seconds else nullcontext():
            try:
                yield
            finally:
                self._logs.period_seconds = 0
                self._logs.flush()

    def _write_segment(self, log_name: str, lines: bytes, incarnation: int) -> None:
        """Writes a log segment. A retry reuses the name, so no line is ever stored twice."""
        if newest_incarnation(self) > incarnation:
            return  # These lines are abandoned, and the newer learner has finished marking the log.
        serial = self._segments_written[log_name, incarnation] + 1
        self.write(f"{log_name}/{incarnation:06}-{serial:08}.jsonl", lines)
        self._segments_written[log_name, incarnation] = serial

    def _put(self, name: str, data: bytes, **options: str) -> None:
        """Writes a file, creating its folders if the storage has them, but never a bucket."""
        path = self._path(name)
        try:
            self._files.pipe_file(path, data, **options)
        except FileNotFoundError:
            if not self._files.exists(path.partition("/")[0] or "/"):
                raise
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(path, data, **options)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _doing(self, verb: str, name: str) -> Iterator[None]:
        """Translates a driver's exceptions into `InputError` or `OutageError`.

        After a successful write, even a refusal counts as an outage, since a key may have expired.
        """
        try:
            yield
        except Exception as error:
            kind = InputError if _is_refusal(error) and not self._has_written else OutageError
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise kind(f"can't {verb} {self}/{name}: {cause}") from error


def _is_refusal(error: Exception) -> bool:
    """Whether the storage denied the request. Azure's exceptions carry an HTTP status."""
    is_lasting = isinstance(error, (PermissionError, IsADirectoryError, *_ABSENT))
    return is_lasting or getattr(error, "status_code", None) in (401, 403, 404)


def _missing_driver(url: str) -> str | None:
    """How to install the driver for a URL, which may be a chain like `simplecache::s3://...`."""
    from importlib.util import find_spec

    for protocol in re.findall(r"(\w+)://", url):
        if protocol in _EXTRAS:
            extra, package = _EXTRAS[protocol]
            if not find_spec(package):
                return f"it needs {package}: {install_command(extra)}"
    return None
