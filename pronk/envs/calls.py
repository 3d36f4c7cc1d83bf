"""Shows another thread which call of an environment is under way, so that it can time that."""

from typing import Literal


class Calls:
    """Costs less than a lock would, since it is touched on every step of every environment."""

    def __init__(self) -> None:
        self.serial = 0
        self.kind: Literal["reset", "step"] | None = None
        """Making an environment counts as a reset."""

    def begin(self, kind: Literal["reset", "step"]) -> None:
        self.serial += 1
        self.kind = kind

    def end(self) -> None:
        self.kind = None
