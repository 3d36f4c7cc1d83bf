"""Has the actors check a goal that the training episodes have reached, while training pauses."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from pronk.config.run import Config
from pronk.runs.summary import format_return
from pronk.v1 import learner_service_pb2 as pb
from pronk_learner.ingest.evaluations import EvaluationJob
from pronk_learner.ingest.streams import Stream
from pronk_learner.state import clock
from pronk_learner.state.progress import RunProgress

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REQUESTS = 1.0
_MOST_SECONDS_WITH_RANKS = 540.0
"""Other ranks may be waiting for the leader's gradients, and they give up after ten minutes."""
_MOST_SLOWDOWN = 2.0
"""An actor gets a share only if its chunks take at most this many times the fastest actor's."""


@dataclass
class _Share:
    """One actor's part of a check."""

    request: pb.Check
    job: EvaluationJob
    asked_at: float = -math.inf


class GoalChecks:
    """Runs on the event loop. A request may be lost with its stream, so it is repeated."""

    def __init__(self, config: Config, progress: RunProgress) -> None:
        self._config, self._progress = config, progress
        self._pending: list[_Share] = []
        self._returns: list[float] = []

    @property
    def jobs(self) -> list[EvaluationJob]:
        """The shares that actors may fetch weights for and report."""
        return [share.job for share in self._pending]

    def begin(self, weights: bytes, streams: Iterable[Stream]) -> None:
        config, steps = self._config, self._progress.env_steps
        log.info("training pauses while the actors check the goal on new episodes")
        seconds = config.evaluation.timeout_seconds
        if config.learner.ranks > 1:
            seconds = min(seconds or math.inf, _MOST_SECONDS_WITH_RANKS)
        self._returns = []
        sizes = share_sizes(config, [self._chunk_seconds(x) for x in streams])
        for share, episodes in enumerate(sizes):
            name = f"at-{steps}-steps-{share + 1}"
            request = pb.Check(candidate=name, env_steps=steps, episodes=episodes, share=share)
            self._pending.append(_Share(request, EvaluationJob(name, weights, episodes, seconds)))

    def advance(self, streams: Iterable[Stream]) -> None:
        """Asks the fastest actors for their shares, or records the check's result."""
        if not self._pending:
            return
        by_speed = sorted(streams, key=lambda x: (self._chunk_seconds(x), x.actor.slot))
        for share in [*self._pending]:
            if share.job.result:
                self._returns += share.job.result.returns
                self._pending.remove(share)
            elif share.job.is_dropped:  # That spoils the whole check.
                self._pending = []
                self._progress.record_check(None)
                return
            elif clock.now() >= share.asked_at + _SECONDS_BETWEEN_REQUESTS:
                share.request.attributes_json = self._progress.settings.attributes_json
                _ask(share, by_speed)
        if not self._pending:
            log.info("the policy scores %s on new episodes", format_return(fmean(self._returns)))
            self._progress.record_check(fmean(self._returns))

    def _chunk_seconds(self, stream: Stream) -> float:
        """In a reproducible run, all actors count as equally fast."""
        return 0.0 if self._config.reproducible else stream.chunk_seconds


def share_sizes(config: Config, chunk_seconds: list[float]) -> list[int]:
    """Divides a check's episodes among actors of these speeds, as far as that shortens it.

    Every share has as many episodes in each task.
    """
    episodes, tasks = config.check_episodes, len(config.env.each_task())
    limit = _MOST_SLOWDOWN * min(chunk_seconds, default=0.0)
    fast = sum(x <= limit for x in chunk_seconds)
    count = max(1, min(fast, math.ceil(episodes / config.actors.envs_per_actor)))
    each, extra = divmod(episodes // tasks, count)
    return [tasks * (each + (share < extra)) for share in range(count)]


def _ask(share: _Share, by_speed: list[Stream]) -> None:
    """Asks the share's actor. A share that has none goes to the one whose turn it is by speed."""
    turn = share.request.share
    for stream in by_speed[turn:] + by_speed[:turn]:
        if share.job.offer_to(stream.actor):
            stream.outbox.put_nowait(pb.StreamChunksResponse(check=share.request))
            share.asked_at = clock.now()
