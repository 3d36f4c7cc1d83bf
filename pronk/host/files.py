"""Writes output files atomically."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pronk.errors import InputError, is_from_user_code


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which replaces `path` only if the block succeeds."""
    target = path.absolute()  # The user's code may change the working directory.
    try:
        with TemporaryDirectory(prefix=".pronk-", dir=target.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(target)
    except OSError as error:
        if is_from_user_code(error):
            raise
        raise InputError(f"can't write {path}: {error.strerror or error}") from None
