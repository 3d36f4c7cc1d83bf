"""Turns an environment's call of `sys.exit` into an error, so that it can't pass for success."""

from typing import NoReturn

from pronk.errors import PronkError, StopSignal, describe


def raise_as_error(exiting: SystemExit, kind: type[PronkError], context: str) -> NoReturn:
    """Raises `exiting` as an error of type `kind`, unless a stop signal caused it."""
    if isinstance(exiting, StopSignal):
        raise exiting
    raise kind(f"{context}: {describe(exiting)}") from exiting
