"""Stores a local run's token in a file private to the user, for `pronk status` to find."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from pronk.service.address import Address


def remember_token(learner: Address, token: str) -> None:
    with suppress(OSError):  # The run works without this file.
        path = _path(learner)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(token)


def recall_token(learner: Address) -> str | None:
    with suppress(OSError):
        return _path(learner).read_text()
    return None


def forget_token(learner: Address) -> None:
    with suppress(OSError):
        _path(learner).unlink()


def _path(learner: Address) -> Path:
    folder = os.environ.get("XDG_RUNTIME_DIR") or os.path.expanduser("~/.cache")  # noqa: PTH111
    host = "" if learner.is_loopback() else f"{quote(learner.host, safe='')}-"
    return Path(folder, "pronk", f"token-{host}{learner.port}")
