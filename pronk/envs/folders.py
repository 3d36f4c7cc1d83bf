"""Makes several copies of an environment that changes the working directory."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_moves: dict[str, tuple[Path, Path]] = {}
"""For each `env.id`, the working directory before and after its first copy was made."""


def make_in_first_folder(env_id: str, make: Callable[[], T]) -> T:
    """Makes a copy where the first was made, so that a relative `os.chdir` works every time.

    The process then stays in the environment's folder, which its steps may rely on.
    """
    start, end = _moves.get(env_id, (None, None))
    if not (start and end and start.is_dir() and end.is_dir()):
        start, made = Path.cwd(), make()
        if Path.cwd() != start:
            _moves[env_id] = start, Path.cwd()
        return made
    os.chdir(start)
    try:
        made = make()
    except Exception:
        # It may change directory only once, such as when it imports a simulator.
        if Path.cwd() == start:
            os.chdir(end)
            with suppress(Exception):
                return make()
        raise
    if Path.cwd() == start:
        os.chdir(end)
    return made
