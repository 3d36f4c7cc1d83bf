"""Reads what `dataset.path` names."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pronk.data.spaces import EnvSpaces
from pronk.datasets.episodes import Dataset, check_fits
from pronk.errors import InputError, describe
from pronk.host.extras import needing_extra

_TABLES = ".csv", ".parquet", ".pq"
_METADATA = "metadata.json", "data/metadata.json"


def is_table(name: str) -> bool:
    return Path(name).suffix.lower() in _TABLES


def is_dataset(name: str) -> bool:
    """Whether a name is that of a table, or of a folder that holds a Minari data set."""
    return is_table(name) or any(Path(name, x).is_file() for x in _METADATA)


def read_dataset(
    given: str,
    spaces: EnvSpaces | None,
    ignored: Collection[str] = (),
    *,
    needs_rewards: bool = False,
) -> Dataset:
    """Reads the episodes as values of an environment's `spaces`, or else finds their own.

    Their own leave out the `ignored` parts.
    """
    try:
        with needing_extra("data"), _local(given) as path:
            if not path.exists():
                raise InputError("there is no such file or folder")
            if not is_dataset(str(path)):
                raise InputError(
                    f"it should be a Minari data set's folder, or end in {', '.join(_TABLES)}"
                )
            if path.is_dir():
                from pronk.datasets.minari_files import read_minari

                return read_minari(path, spaces, ignored)
            from pronk.datasets.tables import read_table

            if ignored and not spaces:
                raise InputError("with no environment a table has no parts; remove the columns")
            return read_table(path, spaces, needs_rewards=needs_rewards)
    except (InputError, OSError) as error:
        cause = error if isinstance(error, InputError) else describe(error)
        raise InputError(f"can't use the data set {given}: {cause}") from None


@contextmanager
def _local(location: str) -> Iterator[Path]:
    """Yields a path, which for a URL is that of a temporary copy."""
    if "://" not in location:
        yield Path(location).expanduser()
        return
    import fsspec

    try:
        files, remote = fsspec.url_to_fs(location.rstrip("/"))
    except (ImportError, ValueError) as error:
        raise InputError(str(error)) from None
    check_fits(files.du(remote))
    with tempfile.TemporaryDirectory(prefix="pronk-") as folder:
        copy = Path(folder, Path(remote).name)
        files.get(remote, str(copy), recursive=True)
        yield copy
