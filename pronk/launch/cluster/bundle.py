"""Packs the user's code, and a run's first weights, into Secrets for pronk.launch.pod.unpacker."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pathspec import GitIgnoreSpec

from pronk.errors import InputError
from pronk.launch.cluster.tools import Resource, secret_of
from pronk.launch.pod.requirements import SOURCE

MAX_BYTES = 10_000_000
MAX_FILES = 10_000
IGNORE_FILES = ".gitignore", ".pronkignore"

_BYTES_IN_A_SECRET = 1_000_000
_ALWAYS_IGNORED = ".*", "__pycache__/"
_MARKS_OF_OTHER_FOLDERS = "pyvenv.cfg", "conda-meta", "incarnations", "sweep.json"


def code_files(folder: Path) -> dict[str, Path]:
    """Returns the files to send, by their names in the bundle."""
    if not folder.is_dir():
        raise InputError(f"--code should be a folder, and {folder} is not one")
    try:
        patterns = [*_ALWAYS_IGNORED]
        for file in filter(Path.is_file, (folder / name for name in IGNORE_FILES)):
            patterns += file.read_text("utf-8-sig", "surrogateescape").splitlines()
        paths = [*islice(_walk(folder, GitIgnoreSpec.from_lines(patterns)), MAX_FILES + 1)]
    except OSError as error:
        raise InputError(f"can't read {error.filename}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"in {folder}, {' or '.join(IGNORE_FILES)} is wrong: {error}") from None
    if len(paths) > MAX_FILES:
        raise InputError(
            f"{folder} has more than the {MAX_FILES:,} files that can be sent; list some in "
            ".pronkignore, or build an image"
        )
    return {f"{SOURCE}/{path.relative_to(folder).as_posix()}": path for path in paths}


def secrets_for(name: str, files: Mapping[str, Path]) -> list[Resource]:
    """The same files always give the same Secrets, so that unchanged code restarts nothing."""
    data = _zipped(files)
    digest = hashlib.sha256(data).hexdigest()[:12]
    return [
        secret_of(name, "code", f"-{digest}-{i}", data[start : start + _BYTES_IN_A_SECRET])
        for i, start in enumerate(range(0, len(data), _BYTES_IN_A_SECRET))
    ]


def _walk(root: Path, ignored: GitIgnoreSpec) -> Iterator[Path]:
    """Follows links, and leaves out virtual environments, runs and sweeps."""

    def is_wanted(folder: Path) -> bool:
        return not (
            ignored.match_file(f"{folder.relative_to(root)}/")
            or (folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve()))
            or any((folder / mark).exists() for mark in _MARKS_OF_OTHER_FOLDERS)
        )

    for parent, folders, names in os.walk(root, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if is_wanted(Path(parent, name))]
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not ignored.match_file(path.relative_to(root)):
                yield path


def _raise(error: OSError) -> None:
    raise error


def _zipped(files: Mapping[str, Path]) -> bytes:
    sizes = {path: path.stat().st_size for path in files.values()}
    if (total := sum(sizes.values())) > MAX_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        raise InputError(
            f"the files to send have {total:,} bytes, and the limit is {MAX_BYTES / 1e6:g} MB; "
            f"the largest are {', '.join(f'{x} ({sizes[x] / 1e6:.2g} MB)' for x in largest)}; "
            "list such files in .pronkignore, and put them in an image or on the cluster's storage"
        )
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, path in sorted(files.items()):
            entry = ZipInfo(name)
            entry.external_attr = (0o644 | path.stat().st_mode & 0o111) << 16
            try:
                archive.writestr(entry, path.read_bytes(), ZIP_DEFLATED)
            except OSError as error:
                raise InputError(f"can't read {path}: {error.strerror}") from None
            except UnicodeError:
                raise InputError(f"can't send {path!r}, whose name is not UTF-8") from None
    return buffer.getvalue()
