"""What to tell a user who lacks one of the optional packages."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pronk.errors import InputError


def install_command(extra: str) -> str:
    """Returns the pip command for an extra's packages, valid however Pronk was installed."""
    from importlib.metadata import requires

    requirements = (line.partition(";") for line in requires("pronk") or ())
    packages = [
        package.strip()
        for package, _, marker in requirements
        if marker.replace('"', "'").strip() == f"extra == '{extra}'"
    ]
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turns a failed import in the block into an error that says how to install the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: {install_command(extra)}") from None
