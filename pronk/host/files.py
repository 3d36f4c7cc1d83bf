"""Files that a user has asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pronk.errors import InputError, is_from_user_code


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write. A file that is at `path` stays as it is unless all goes well."""
    target = path.absolute()  # The user's code may change folder meanwhile.
    try:
        with TemporaryDirectory(prefix=".pronk-", dir=target.parent) as folder:
            yield (draft := Path(folder, path.name))
            draft.replace(target)
    except OSError as error:
        if is_from_user_code(error):
            raise
        raise InputError(f"can't write {path}: {error.strerror or error}") from None
