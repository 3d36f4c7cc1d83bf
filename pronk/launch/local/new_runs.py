"""The folder under runs/ for a run that wasn't given one."""

import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

# What a learner can have written before its first checkpoint.
_OWN_FILES = (
    ".lock",
    "config.yaml",
    "metrics.jsonl",
    "episodes.jsonl",
    "changes.jsonl",
    "incarnations/[0-9][0-9][0-9][0-9][0-9][0-9].json",
    "tensorboard/events.out.tfevents.*",
)
_OWN_FOLDERS = ("incarnations", "tensorboard", "")


class NewRun:
    """The path of a new run's folder. The learner creates the folder itself."""

    def __init__(self, what: str) -> None:
        name = re.sub(r"[^\w-]+", "-", re.sub(r"\.(ya?ml|json)$", "", Path(what).name))
        name = name.removeprefix("__main__-").strip("-") or "run"
        self.path = Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
        self._folder = self.path.absolute()
        self._existing = [x for x in (self._folder, self._folder.parent) if x.exists()]

    def discard(self) -> None:
        """Removes Pronk's own files, unless there is a checkpoint. Other files are left alone."""
        if self._folder in self._existing or any(self._folder.glob("checkpoints/*")):
            return
        for path in [path for pattern in _OWN_FILES for path in self._folder.glob(pattern)]:
            with suppress(OSError):
                path.unlink()
        for folder in [*(self._folder / name for name in _OWN_FOLDERS), self._folder.parent]:
            if folder not in self._existing:
                with suppress(OSError):
                    folder.rmdir()
