"""Brings signals and other threads' failures to the update loop."""

import threading
from collections.abc import Callable


class Supervisor:
    """So that no part of the learner can die while the rest wait for it."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._failure: BaseException | None = None

    def interrupt(self, signal: int) -> None:
        self.signal = self.signal or signal

    def fail(self, error: BaseException) -> None:
        self._failure = self._failure or error

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """Runs `work` on a thread of its own."""

        def run() -> None:
            try:
                work()
            except BaseException as error:
                self.fail(error)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def interrupted(self) -> bool:
        """Whether a signal has come. Raises whatever a thread has died of."""
        if self._failure:
            raise self._failure
        return self.signal is not None
