"""Guards each call of an environment, so that it can neither hang nor exit unnoticed."""

from collections.abc import Callable
from typing import Literal, NoReturn

from pronk.errors import PronkError, StopSignal, describe

Kind = Literal["reset", "step", "close"]


class Calls:
    """The environment call in progress. There is no lock, since every step updates this."""

    def __init__(self) -> None:
        self.serial = 0
        self.kind: Kind | None = None
        """The kind of call, or None between calls. Making an environment counts as a reset."""
        self.on_close: Callable[[], None] = lambda: None
        """Called when a close begins, so that the watchdog can apply its much shorter timeout."""

    def begin(self, kind: Kind) -> None:
        self.serial += 1
        self.kind = kind

    def end(self) -> None:
        self.kind = None


def raise_as_error(exiting: SystemExit, kind: type[PronkError], context: str) -> NoReturn:
    """Raises `exiting` as an error of type `kind`, unless a stop signal caused it."""
    if isinstance(exiting, StopSignal):
        raise exiting
    raise kind(f"{context}: {describe(exiting)}") from exiting
