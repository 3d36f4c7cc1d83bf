"""Records which environment call is in progress, so that the watchdog thread can time it."""

from collections.abc import Callable
from typing import Literal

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
