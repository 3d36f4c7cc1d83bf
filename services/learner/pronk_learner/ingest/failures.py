"""Collects actors' failures, and decides when they end the run."""

import logging

from pronk.errors import InputError, PronkError, RunError
from pronk.text import escaped, one_line
from pronk.v1.learner_service_pb2 import Failure
from pronk_learner.state import clock, metrics

log = logging.getLogger(__name__)

VANISHED = (
    "it vanished before its first chunk: a crash, a hang in native code, or too little memory"
)

_MIN_FAILURES = 3
_MAX_CHARACTERS = 8000


class Failures:
    """Ends a run whose actors keep failing, so that the learner doesn't hold its GPU forever."""

    def __init__(self, patience_seconds: float | None) -> None:
        self.latest: Failure | None = None
        self._patience_seconds = patience_seconds
        self._in_a_row = 0
        self._since = 0.0
        self._steps = -1

    def add(self, failure: Failure, env_steps: int) -> PronkError | None:
        """Records a failure, and returns the error that should end the run, if any.

        The run ends once failures have gone on for `actors.patience_seconds` with no new steps.
        """
        failure = Failure(
            host=one_line(failure.host[:255]),
            cause=one_line(failure.cause[:_MAX_CHARACTERS]),
            traceback=escaped(failure.traceback[-_MAX_CHARACTERS:]),
            is_bad_input=failure.is_bad_input,
        )
        if failure.cause != VANISHED or not self.latest or self.latest.cause == VANISHED:
            self.latest = failure
        metrics.ACTOR_FAILURES.inc()
        log.info("an actor on %s failed: %s", failure.host, failure.cause)
        if env_steps != self._steps:
            self._steps, self._in_a_row, self._since = env_steps, 0, clock.now()
        self._in_a_row += 1
        lasted, patience = clock.now() - self._since, self._patience_seconds
        if patience is None or lasted < patience or self._in_a_row < _MIN_FAILURES:
            return None
        return (InputError if failure.is_bad_input else RunError)(
            f"actors have failed {self._in_a_row} times, with no chunk in actors.patience_seconds "
            f"({patience:g}); the last, on {failure.host}: {failure.cause}"
        )
