"""Keeps a copy on this machine of a run that is trained elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from pronk.errors import InputError, RunError
from pronk.runs.checkpoint import MANIFEST
from pronk.runs.checkpoints import Checkpoints
from pronk.runs.directory import LogName, RunDirectory
from pronk.runs.disk import file_error
from pronk.runs.storage import open_storage

_CLAIMS = "incarnations"


@contextmanager
def updating_copy(folder: Path) -> Iterator[Path]:
    """Yields an empty folder to fill with the run, whose files then replace those in `folder`.

    Other files in `folder` stay. It raises if that holds another run, or has been trained further.
    """
    try:
        if folder.exists() and any(folder.iterdir()) and not RunDirectory(folder).holds_run():
            raise InputError(f"{folder} has files, and is not a run's; name another folder")
        (parent := folder.resolve().parent).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".pronk-", dir=parent) as temporary:
            draft, old = Path(temporary, "new"), Path(temporary, "old")
            draft.mkdir()
            yield draft
            _check_continues(draft, folder)
            old.mkdir()
            folder.mkdir(exist_ok=True)
            for name in sorted({"result.json", *(path.name for path in draft.iterdir())}):
                for source, target in (folder, old), (draft, folder):
                    if (source / name).exists():
                        (source / name).rename(target / name)
    except OSError as error:
        raise file_error(f"write in {folder}", error, InputError) from None


def _check_continues(new: Path, old: Path) -> None:
    if not RunDirectory(new).holds_run():
        raise RunError("the run has written nothing yet")
    for claim in old.glob(f"{_CLAIMS}/*.json"):
        twin = new / _CLAIMS / claim.name
        if not twin.exists() or twin.read_bytes() != claim.read_bytes():
            raise InputError(
                f"{old} holds another run, or has been trained further here; name another folder"
            )


def copy_from_url(url: str, folder: Path) -> None:
    """Copies a run from object storage, and joins the segments of each of its logs."""
    source = open_storage(url)

    def copy(name: str) -> None:
        if (data := source.read(name)) is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    for name in "config.yaml", "result.json":  # With a result, all the rest is final.
        copy(name)
    for name in reversed(Checkpoints(source).names()):  # The newest is the last to be deleted.
        for file in {*source.names(f"checkpoints/{name}")} - {MANIFEST}:
            copy(f"checkpoints/{name}/{file}")
        # The learner deletes a manifest first, so the other files were all there if this is.
        copy(f"checkpoints/{name}/{MANIFEST}")
    for name in source.names(_CLAIMS):
        copy(f"{_CLAIMS}/{name}")
    for log_name in {*get_args(LogName)} & {*source.names()}:
        with (folder / f"{log_name}.jsonl").open("wb") as log:
            log.writelines(line + b"\n" for line in source.read_lines(log_name))
