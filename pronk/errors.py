"""Pronk's errors, each with its exit status, and how errors are shown to the user."""

import difflib
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator
from types import FrameType

from pronk.text import one_line

_PRONK = {"pronk", "pronk_actor", "pronk_learner", "pronk_weights"}
_PLUMBING = {"click", "contextlib", "importlib", "typer"}
_LIBRARIES = {
    *("ale_py", "fsspec", "google", "grpc", "gymnasium", "numpy", "psutil", "pydantic"),
    *("rich", "ruamel", "safetensors", "torch"),
}
_NOT_THE_USERS = _PRONK | _PLUMBING | _LIBRARIES | sys.stdlib_module_names
_MAX_FRAMES = 20


class PronkError(Exception):
    """The base of Pronk's errors. The message is complete, so it is shown without a traceback."""

    exit_status = 1


class InputError(PronkError, ValueError):
    """A bad config, argument, environment or run directory."""

    exit_status = 2


class RunError(PronkError):
    """A run that started and could not go on."""


class OutageError(RunError):
    """A temporary failure outside the run, such as unreachable storage. Retrying may succeed."""


class LostRankError(RunError):
    """One of the learner's ranks was lost, so the other ranks must restart."""

    exit_status = 75


class RunFinished(PronkError):
    """The run that a client was training has reached its stop."""


class StopSignal(SystemExit):
    """The exit caused by a stop signal, as distinct from a `sys.exit` in the user's code."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Returns "; did you mean 'x'?" for the valid name nearest to `name`, or "" if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def suggest_or_list(name: str, valid: Collection[str]) -> str:
    """Like `suggest`, but lists the valid names if none is near."""
    return suggest(name, valid) or (f"; there are {', '.join(valid)}" if valid else "")


def describe(error: BaseException) -> str:
    """Returns the error's message, prefixed with its type unless it is a `PronkError`."""
    if isinstance(error, SystemExit):
        return f"SystemExit: sys.exit({'' if error.code is None else repr(error.code)}) was called"
    return str(error) if isinstance(error, PronkError) else f"{type(error).__name__}: {error}"


def is_from_user_code(error: BaseException) -> bool:
    """Whether the traceback has code from outside Pronk, its dependencies and Python itself."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if _is_storage(frame):
            return False
        if _package(frame) not in _NOT_THE_USERS:
            return True
    return False


def format_traceback(error: BaseException) -> str:
    """One short traceback in Python's format, or "" for an error whose message says enough.

    A `PronkError` has one only if the user's code raised its cause. The block's only unindented
    lines are its first and its last, and it has no final newline.
    """
    shown = _raised_by_user_code(error)
    if shown is None and isinstance(error, PronkError):
        return ""
    frames = list(traceback.walk_tb((shown or error).__traceback__))
    if shown:
        first = next(i for i, x in enumerate(frames) if _package(x[0]) not in _NOT_THE_USERS)
        frames = frames[first:]
    frames = [
        (frame, line)
        for frame, line in frames
        if _package(frame) not in _PLUMBING
        and _module(frame) not in ("pronk.runtime.program", "torch.nn.modules.module")
    ] or frames
    stack = "".join(traceback.StackSummary.extract(frames[-_MAX_FRAMES:]).format())
    last, *causes = (one_line(describe(x)) for x in _with_causes(shown or error))
    notes = "".join(f"  Caused by {cause}\n" for cause in causes)
    return f"Traceback (most recent call last):\n{stack}{notes}{last}"


def _raised_by_user_code(error: BaseException) -> BaseException | None:
    """Returns the first error in the chain of causes that came from the user's code."""
    for link in _with_causes(error):
        if isinstance(link, PronkError):
            continue
        if is_from_user_code(link):
            return link
        if any(_is_storage(frame) for frame, _ in traceback.walk_tb(link.__traceback__)):
            return None  # Any deeper causes are the driver's own.
    return None


def _is_storage(frame: FrameType) -> bool:
    """Whether the frame is in the storage code, which calls drivers but never the user's code."""
    return _module(frame).startswith("pronk.runs.")


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _module(frame: FrameType) -> str:
    spec = frame.f_globals.get("__spec__")  # Under `python -m`, only this has the real name.
    is_main = (name := str(frame.f_globals.get("__name__"))) == "__main__"
    return str(spec.name) if is_main and spec else name


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]
