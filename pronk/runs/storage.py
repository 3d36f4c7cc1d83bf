"""The interface to the storage that holds a run directory."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from pronk.runs.disk import DiskStorage


class Storage(Protocol):
    """Files named relative to the run directory. Every write is atomic.

    A failure that may be temporary is an `OutageError`.
    """

    def names(self, folder: str = "") -> list[str]:
        """Lists the visible entries of `folder`, sorted. A missing folder gives an empty list."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, data: bytes) -> None:
        """Replaces the file all at once."""

    def create(self, name: str, data: bytes) -> bool:
        """Writes the file unless it is there already, and returns whether it did."""

    def delete(self, name: str) -> None:
        """Removes a file, or a folder with all that is in it, if it is there."""

    def append_lines(self, log_name: str, lines: bytes, incarnation: int) -> None:
        """Adds whole lines to the log of that name. An outage delays them, and raises nothing.

        They may be buffered until a checkpoint's manifest or the result is written, or until
        `exclusive` ends.
        """

    def read_lines(self, log_name: str) -> Iterator[bytes]:
        """A log's whole lines, oldest first, read as they are needed."""

    def edit_last_lines(self, log_name: str, edit: Callable[[bytes], bytes | None]) -> None:
        """Replaces a log's lines, from its last backwards, until `edit` gives None for one."""

    def exclusive(self, wait_seconds: float) -> AbstractContextManager[None]:
        """Locks out other learners, if the storage has locks, waiting up to `wait_seconds`."""


def open_storage(location: str | os.PathLike[str]) -> Storage:
    """Opens a folder on a file system, or an fsspec URL like `s3://bucket/run`."""
    text = os.fspath(location).removeprefix("file://")
    if "://" not in text:
        return DiskStorage(text)
    from pronk.runs.object_storage import ObjectStorage

    return ObjectStorage(text)
