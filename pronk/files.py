"""Files that a user has asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pronk.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write. A file that is at `path` stays as it is unless all goes well."""
    try:
        with TemporaryDirectory(prefix=".pronk-", dir=path.parent) as folder:
            yield (draft := Path(folder, path.name).absolute())
            draft.replace(path)
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror or error}") from None
