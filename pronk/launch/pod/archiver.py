"""The program that writes a run's folder to standard output as a zip file, even while it trains.

It uses only the standard library, since `pronk fetch` sends its source to the pod.
"""

import os
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile


def archive(folder: Path) -> None:
    """Write the files of FOLDER, except hidden ones."""
    if not folder.is_dir():
        sys.exit("the run has written nothing yet")
    with (
        ExitStack() as stack,
        ZipFile(sys.stdout.buffer, "w", ZIP_DEFLATED, compresslevel=1) as out,
    ):
        for name, file in _open_all(folder, stack).items():
            with out.open(name, "w", force_zip64=True) as entry:
                shutil.copyfileobj(file, entry)


def _open_all(folder: Path, stack: ExitStack) -> dict[str, BinaryIO]:
    """Opens every file before any is sent, since the learner deletes old checkpoints meanwhile."""
    while True:
        with suppress(FileNotFoundError), ExitStack() as attempt:
            files: dict[str, BinaryIO] = {}
            for parent, _, names in os.walk(folder, onerror=_raise):
                for path in (Path(parent, name) for name in names if not name.startswith(".")):
                    if not path.is_symlink():
                        files[str(path.relative_to(folder))] = attempt.enter_context(
                            path.open("rb")
                        )
            stack.push(attempt.pop_all())
            return files


def _raise(error: OSError) -> None:
    raise error


if __name__ == "__main__":
    archive(Path(sys.argv[1]))
