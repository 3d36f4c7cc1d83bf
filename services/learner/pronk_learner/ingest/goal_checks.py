"""Has the actors check a goal that the training episodes have reached, while training pauses."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pronk.config.run import Config
from pronk.data.spaces import Array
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
_MOST_ROUNDS_AT_ONCE = 3
"""Idle environments may make a round this many times as large as `stop.check_episodes`."""


@dataclass
class _Share:
    """One actor's part of a round."""

    request: pb.Check
    job: EvaluationJob
    turn: int
    """The place, by speed, of the actor that is asked first."""
    asked_at: float = -math.inf


class GoalChecks:
    """Plays rounds of new episodes until the run's progress has a verdict.

    It runs on the event loop. A request may be lost with its stream, so it is repeated.
    """

    def __init__(self, config: Config, progress: RunProgress) -> None:
        self._config, self._progress = config, progress
        self._pending: list[_Share] = []
        self._returns: list[Array] = []
        self._costs: list[Array] = []
        self._weights = b""
        self._shares = 0
        self._begun_at = 0.0

    @property
    def jobs(self) -> list[EvaluationJob]:
        """The shares that actors may fetch weights for and report."""
        return [share.job for share in self._pending]

    def begin(self, weights: bytes, streams: Iterable[Stream]) -> None:
        log.info("training pauses while the actors check the goal on new episodes")
        self._weights = weights
        self._shares = 0
        self._begun_at = clock.now()
        self._begin_round(streams)

    def advance(self, streams: Iterable[Stream]) -> None:
        """Asks the fastest actors for their shares, or records the round's result."""
        if not self._pending:
            return
        by_speed = sorted(streams, key=lambda x: (self._chunk_seconds(x), x.actor.slot))
        self._collect()
        if not self._pending:
            returns = np.concatenate(self._returns, axis=1)
            log.info("the policy scores %s on new episodes", format_return(returns.mean()))
            self._progress.record_round(returns, np.concatenate(self._costs, axis=1))
            if self._progress.is_checking:
                self._begin_round(by_speed)
        elif any(share.job.is_dropped for share in self._pending):  # That spoils the whole round.
            self._pending = []
            self._progress.record_round(None)
        for share in self._pending:
            if clock.now() >= share.asked_at + _SECONDS_BETWEEN_REQUESTS:
                share.request.attributes_json = self._progress.settings.attributes_json
                _ask(share, by_speed)

    def _begin_round(self, streams: Iterable[Stream]) -> None:
        config = self._config
        steps = self._progress.env_steps
        wanted = self._progress.round_episodes
        seconds = config.evaluation.timeout_seconds
        if seconds:
            seconds *= wanted / config.check_episodes
        if config.learner.ranks > 1:
            left = max(1.0, self._begun_at + _MOST_SECONDS_WITH_RANKS - clock.now())
            seconds = min(seconds or math.inf, left)
        self._returns = []
        self._costs = []
        pace = self._progress.pace
        working = pace.working_actors if pace else 0
        chunk_seconds = [self._chunk_seconds(x) for x in streams]
        sizes = share_sizes(config, wanted, chunk_seconds, working)
        for turn, episodes in enumerate(sizes):
            share = self._shares + turn
            name = f"at-{steps}-steps-{share + 1}"
            request = pb.Check(candidate=name, env_steps=steps, episodes=episodes, share=share)
            job = EvaluationJob(name, self._weights, episodes, seconds, limits=config.constraints)
            self._pending.append(_Share(request, job, turn))
        self._shares += len(sizes)

    def _collect(self) -> None:
        """Takes the finished shares in order, so that timing doesn't change a verdict."""
        tasks = len(self._config.env.each_task())
        while self._pending and (result := self._pending[0].job.result):
            self._returns.append(np.reshape(result.returns, (tasks, -1)))
            shape = *self._returns[-1].shape, len(self._config.constraints)
            self._costs.append(self._pending[0].job.costs.reshape(shape))
            del self._pending[0]

    def _chunk_seconds(self, stream: Stream) -> float:
        """In a reproducible run, all actors count as equally fast."""
        return 0.0 if self._config.reproducible else stream.chunk_seconds


def share_sizes(
    config: Config, episodes: int, chunk_seconds: list[float], working: int
) -> list[int]:
    """Divides a round's episodes among actors of these speeds, as far as that shortens it.

    If the `working` actors have more environments than a round has episodes, the round grows, since
    that takes no longer. Every share has as many episodes in each task.
    """
    tasks = len(config.env.each_task())
    limit = _MOST_SLOWDOWN * min(chunk_seconds, default=0.0)
    fast = sum(x <= limit for x in chunk_seconds)
    if config.stop.check_episodes is None and not config.reproducible:
        at_once = min(fast, working) * config.actors.envs_per_actor
        episodes = max(episodes, min(at_once, _MOST_ROUNDS_AT_ONCE * config.check_episodes))
    count = max(1, min(fast, math.ceil(episodes / config.actors.envs_per_actor)))
    each, extra = divmod(math.ceil(episodes / tasks), count)
    return [tasks * (each + (share < extra)) for share in range(count)]


def _ask(share: _Share, by_speed: list[Stream]) -> None:
    """Asks the share's actor. A share that has none goes to the one whose turn it is by speed."""
    for stream in by_speed[share.turn :] + by_speed[: share.turn]:
        if share.job.offer_to(stream.actor):
            stream.outbox.put_nowait(pb.StreamChunksResponse(check=share.request))
            share.asked_at = clock.now()
