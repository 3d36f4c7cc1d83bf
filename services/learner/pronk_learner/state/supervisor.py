"""Brings signals and other threads' failures to the update loop."""

import os
import threading
import time
from collections.abc import Callable

from pronk.errors import LostRankError, PronkError
from pronk.service.logs import print_final_error
from pronk_learner import PROGRAM
from pronk_learner.state import clock

_SECONDS_TO_FINISH_A_BATCH = 5.0
_SECONDS_AFTER_A_LOSS = 5.0


class Supervisor:
    """So that no part of the learner can die while the rest wait for it."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.ending_error: PronkError | None = None
        """What this life is to end with, after a checkpoint: the actors' or a rank's failure."""
        self.failure: BaseException | None = None
        self._interrupted_at: float | None = None

    def interrupt(self, signal: int) -> None:
        self.signal = self.signal or signal
        self._interrupted_at = self._interrupted_at or clock.now()

    def wind_down(self, error: PronkError) -> None:
        self.ending_error = self.ending_error or error
        self._interrupted_at = self._interrupted_at or clock.now()

    def abandon(self, error: LostRankError) -> None:
        """Also ends the process soon, since the loop may be waiting for the rank that has gone."""
        self.wind_down(error)

        def end() -> None:
            time.sleep(_SECONDS_AFTER_A_LOSS)
            print_final_error(PROGRAM, ending_error := self.ending_error or error)
            os._exit(ending_error.exit_status)

        self.start("deadline", end)

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self._interrupted_at = self._interrupted_at or clock.now()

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
        """Whether it is time to stop. Raises whatever a thread has died of."""
        if self.failure:
            raise self.failure
        return self._interrupted_at is not None

    def is_overdue(self) -> bool:
        """Whether it has been so for too long to make the rest of a batch's updates."""
        since = self._interrupted_at
        return since is not None and clock.now() > since + _SECONDS_TO_FINISH_A_BATCH
