"""The errors that Pronk reports in one line, each with its exit status."""

import difflib
from collections.abc import Iterable


class PronkError(Exception):
    """An error whose message says all that the user needs."""

    exit_status = 1


class InputError(PronkError, ValueError):
    """A bad config, argument, environment or run directory."""

    exit_status = 2


class RunError(PronkError):
    """A run that started and could not go on."""


class OutageError(RunError):
    """Something outside the run has failed in a way that may pass."""


class LostRankError(RunError):
    """One of the learner's ranks has gone, so the others must start again."""

    exit_status = 75


def suggest(name: str, valid: Iterable[str]) -> str:
    """Returns "; did you mean 'x'?" for the valid name nearest to `name`, or "" if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def describe(error: BaseException) -> str:
    """Its message, after its type unless the message says it all."""
    return str(error) if isinstance(error, PronkError) else f"{type(error).__name__}: {error}"
