"""Shows another thread which call of an environment is under way, so that it can time that."""

from collections.abc import Callable
from typing import Literal

Kind = Literal["reset", "step", "close"]


class Calls:
    """Costs less than a lock would, since it is touched on every step of every environment."""

    def __init__(self) -> None:
        self.serial = 0
        self.kind: Kind | None = None
        """Making an environment counts as a reset."""
        self.on_close: Callable[[], None] = lambda: None
        """Called just after a close has been noted, since its limit is far shorter."""

    def begin(self, kind: Kind) -> None:
        self.serial += 1
        self.kind = kind

    def end(self) -> None:
        self.kind = None
