"""Has an actor check a goal that the training episodes have reached, while training pauses."""

import logging
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pronk.config.run import Config
from pronk.runs.summary import format_return
from pronk.v1 import learner_service_pb2 as pb
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.state import clock
from pronk_learner.state.progress import RunProgress

if TYPE_CHECKING:
    from pronk_learner.ingest.intake import Stream

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REQUESTS = 1.0
_MOST_SECONDS_WITH_RANKS = 540.0
"""Other ranks may be waiting for the leader's gradients, and they give up after ten minutes."""


class GoalChecks:
    """Runs on the event loop. A request may be lost with its stream, so it is repeated."""

    def __init__(self, config: Config, progress: RunProgress) -> None:
        seconds = config.evaluation.timeout_seconds
        if config.learner.ranks > 1:
            seconds = min(seconds or math.inf, _MOST_SECONDS_WITH_RANKS)
        rules = {"episodes": config.check_episodes, "timeout_seconds": seconds}
        self.evaluations = Evaluations(config.evaluation.model_copy(update=rules))
        self._progress = progress
        self._name, self._asked_at = "", 0.0

    def begin(self, weights: bytes) -> None:
        self._name, self._asked_at = f"at-{self._progress.env_steps}-steps", -math.inf
        log.info("training pauses while an actor checks the goal on new episodes")
        self.evaluations.offer(self._name, self._progress.env_steps, weights)

    def advance(self, streams: Iterable["Stream"]) -> None:
        """Asks the fastest actor for the check, or records its result."""
        if not self._name:
            return
        if done := self.evaluations.collect():
            log.info("the policy scores %s on new episodes", format_return(done.result.return_mean))
        elif self.evaluations.candidate:
            if clock.now() >= self._asked_at + _SECONDS_BETWEEN_REQUESTS:
                self._ask(streams)
            return
        self._name = ""
        self._progress.record_check(done.result.return_mean if done else None)

    def _ask(self, streams: Iterable["Stream"]) -> None:
        for stream in sorted(streams, key=lambda x: x.actor_credit.chunk_seconds):
            if self.evaluations.task_for(stream.actor):
                check = pb.Check(candidate=self._name, env_steps=self._progress.env_steps)
                stream.outbox.put_nowait(pb.StreamChunksResponse(check=check))
                self._asked_at = clock.now()
