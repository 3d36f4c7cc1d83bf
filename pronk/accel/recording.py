"""Lets tensor code take shortcuts that depend on values, and still be recorded as a fixed graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass
class Notes:
    """What the recorded code has asked of whoever replays it."""

    assumptions: list[Tensor] = field(default_factory=list)
    """Flags that were taken to be false. A replay in which one is true must be discarded."""
    deferred: list[Callable[[], object]] = field(default_factory=list)
    """The functions to call after each replay."""


_notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextmanager
def recording(notes: Notes) -> Iterator[None]:
    """Says that the block's operations are being recorded, and collects its `notes`."""
    token = _notes.set(notes)
    try:
        yield
    finally:
        _notes.reset(token)


def _current_notes() -> Notes | None:
    # Torch's compiler can't read a context variable.
    return None if torch.compiler.is_compiling() else _notes.get()


def is_recording() -> bool:
    """Whether Pronk is recording the code, in which case no shape may depend on a value."""
    return _current_notes() is not None


def is_eager() -> bool:
    """Whether neither Pronk nor torch's compiler is making a graph of the code."""
    return not torch.compiler.is_compiling() and _notes.get() is None


def known_false(flags: Tensor) -> bool:
    """Returns True only if `flags` is on the CPU and all false, so that work can be skipped.

    On a GPU or while compiling it returns False, because reading the flags would force a sync. A
    recorded graph skips the work, and leaves the call to torch whenever a flag is true after all.
    """
    notes = _current_notes()
    if notes is not None:
        notes.assumptions.append(flags.any())
        return True
    return flags.is_cpu and not torch.compiler.is_compiling() and not flags.any()


def run_unrecorded(action: Callable[[], object]) -> None:
    """Calls `action` now or, if the code is being recorded, after each replay."""
    notes = _current_notes()
    if notes is None:
        action()
    else:
        notes.deferred.append(action)
