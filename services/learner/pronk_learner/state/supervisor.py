"""Passes signals and other threads' failures to the update loop."""

import os
import threading
import time
from collections.abc import Callable

from pronk.errors import LostRankError, PronkError
from pronk.runtime.logs import print_final_error
from pronk_learner import PROGRAM
from pronk_learner.state import clock

_SECONDS_TO_FINISH_A_BATCH = 5.0
_SECONDS_AFTER_LOST_RANK = 5.0


class Supervisor:
    """Tells the update loop when to stop, so that it never waits for a thread that has died."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.ending_error: PronkError | None = None
        """An actor's or a rank's failure, to be raised once a checkpoint has been saved."""
        self.failure: BaseException | None = None
        self._interrupted_at: float | None = None

    def interrupt(self, signal: int) -> None:
        """Asks the loop to stop because of a signal."""
        self.signal = self.signal or signal
        self._interrupted_at = self._interrupted_at or clock.now()

    def wind_down(self, error: PronkError) -> None:
        """Asks the loop to stop, save a checkpoint and then raise `error`."""
        self.ending_error = self.ending_error or error
        self._interrupted_at = self._interrupted_at or clock.now()

    def abandon(self, error: LostRankError) -> None:
        """As `wind_down`, but exits the process soon: the loop may be blocked on the lost rank."""
        self.wind_down(error)

        def end() -> None:
            time.sleep(_SECONDS_AFTER_LOST_RANK)
            print_final_error(PROGRAM, ending_error := self.ending_error or error)
            os._exit(ending_error.exit_status)

        self.start("deadline", end)

    def fail(self, error: BaseException) -> None:
        """Records a thread's exception, which `interrupted` then raises."""
        self.failure = self.failure or error
        self._interrupted_at = self._interrupted_at or clock.now()

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """Runs `work` on a new thread, and passes any exception to `fail`."""

        def run() -> None:
            try:
                work()
            except BaseException as error:
                self.fail(error)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def interrupted(self) -> bool:
        """Whether the loop should stop. Raises the exception of any thread that has failed."""
        if self.failure:
            raise self.failure
        return self._interrupted_at is not None

    def is_overdue(self) -> bool:
        """Whether a stop has been pending so long that the batch's other updates should be cut."""
        since = self._interrupted_at
        return since is not None and clock.now() > since + _SECONDS_TO_FINISH_A_BATCH
