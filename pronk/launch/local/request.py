"""What the user has asked for."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pronk.runtime.security import Security

if TYPE_CHECKING:
    from pronk.launch.local.callbacks import Callback


class Request(NamedTuple):
    """The arguments of `pronk.train`, which describes them."""

    what: str | os.PathLike[str]
    overrides: Mapping[str, Any]
    run_dir: str | None
    resume_from: str | None
    listen: str | None
    advertise: str | None
    security: Security | None
    metrics_port: int | None
    quiet: bool = False
    from_python: bool = False
    callbacks: tuple["Callback", ...] = ()
    address_file: Path | None = None
