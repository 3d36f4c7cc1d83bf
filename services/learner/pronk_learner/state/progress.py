"""The run's counts of steps, episodes and updates, shared by all the learner's threads."""

import math
import threading
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pronk.config.run import Config
from pronk.data.chunk import Episodes
from pronk.runs.progress import Progress
from pronk_learner.state import clock, metrics
from pronk_learner.state.returns_window import ReturnsWindow
from pronk_learner.state.score import Score


class BatchStats(NamedTuple):
    """The result of training on one batch."""

    updates: list[dict[str, float]]
    """The diagnostics of each update that was made."""
    skipped: int
    """How many updates were left out because their loss or gradient was not finite."""
    seconds: float
    outliers: int
    warnings: list[str]


@dataclass
class Effort:
    """Seconds spent on each kind of work in an interval. Actors' times are summed over actors."""

    updating: float = 0.0
    decoding: float = 0.0
    acting: float = 0.0
    """The time from each grant to the arrival of its chunk."""
    fetching: float = 0.0
    """The part of `acting` that was spent fetching weights."""


@dataclass
class Interval:
    """What has happened since the last metrics line."""

    steps: int = 0
    wire_bytes: int = 0
    effort: Effort = field(default_factory=Effort)
    lags: Counter[int] = field(default_factory=Counter)
    updates: list[dict[str, float]] = field(default_factory=list)
    episodes: list[tuple[int, Episodes]] = field(default_factory=list)
    """For each chunk, the run's step count when it arrived and the episodes that ended in it."""


class RunProgress:
    """Counts what is received and trained, and notices when a stop condition is reached."""

    def __init__(self, config: Config, saved: Progress) -> None:
        self._lock = self.transaction = threading.RLock()
        """Hold this lock across several calls so that readers never see them half applied."""
        self._stop = config.stop
        self._counts = saved.model_copy()
        self._window = ReturnsWindow(config.metrics.return_window, config.env, saved)
        self._score = Score(config, self._counts, self._window.score)
        self._interval = Interval()
        self._actors: set[int] = set()
        self._started_at: float | None = None
        self._closed = False
        # Steps that were still queued when the checkpoint was saved were lost in the restart.
        self._counts.dropped_restart_steps += saved.queued_steps
        metrics.DROPPED_STEPS.labels("restart").inc(saved.queued_steps)
        self._pooled_steps = 0
        self._released_steps: deque[int] = deque()
        self._lags_in_use: deque[Counter[int]] = deque(maxlen=config.algo.batches_in_use)
        self.skipped_updates = 0
        self.stopped_by: str | None = None
        self._check_stop()

    @property
    def batches(self) -> int:
        return self._counts.batches

    @property
    def env_steps(self) -> int:
        return self._counts.env_steps

    @property
    def trained_steps(self) -> int:
        return self._counts.trained_steps

    @property
    def released_batches(self) -> int:
        """The number of full batches that are waiting or being trained on."""
        return len(self._released_steps)

    @property
    def actors(self) -> int:
        return len(self._actors)

    @property
    def is_open(self) -> bool:
        """Whether new chunks still count.

        Counting ends as soon as a stop condition is met, so the final figures show what met it.
        """
        return not (self._closed or self.stopped_by)

    @property
    def score(self) -> float | None:
        return self._counts.score

    @property
    def is_checking(self) -> bool:
        """Whether the goal awaits its check. Until then no chunk counts, and nothing is trained."""
        return self._score.unchecked is not None and self.is_open

    def record_check(self, return_mean: float | None) -> None:
        """Ends the pause with the check's result, or with None if it could not be made."""
        with self._lock:
            self._score.record_check(return_mean)
            self._window.forget(*self._actors)  # The check has reset an actor's environments.
            self._check_stop()

    def start_clock(self) -> None:
        self._started_at = clock.now()

    def close(self) -> None:
        """Stops the run's clock and the counting of chunks."""
        with self._lock:
            self._counts.seconds, self._started_at = self._seconds(), None
            self._closed = True

    def should_train(self) -> bool:
        """Whether to go on. Batches filled before `stop.steps` was reached are still trained on."""
        with self._lock:
            self._check_stop()
            return self.stopped_by in (None, "steps")

    def record_join(self, actor: int) -> None:
        self._actors.add(actor)

    def record_leave(self, actor: int) -> None:
        with self._lock:
            self._actors.discard(actor)
            self._window.forget(actor)

    def record_chunk(self, actor: int, steps: int, episodes: Episodes, wire_bytes: int) -> None:
        with self._lock:
            counts, interval = self._counts, self._interval
            counts.env_steps += steps
            counts.episodes += len(episodes.returns)
            interval.steps += steps
            interval.wire_bytes += wire_bytes
            interval.episodes.append((counts.env_steps, episodes))
            self._window.add(actor, episodes)
            if episodes.returns:
                self._score.follow(self._window.score)
            self._check_stop()
        metrics.ENV_STEPS.inc(steps)
        metrics.EPISODES.inc(len(episodes.returns))
        metrics.RECEIVED_BYTES.inc(wire_bytes)

    def record_effort(self, *, decoding: float, acting: float, fetching: float) -> None:
        """Adds the seconds that were spent on one chunk."""
        with self._lock:
            self._interval.effort.decoding += decoding
            self._interval.effort.acting += acting
            self._interval.effort.fetching += fetching
        metrics.DECODING.inc(decoding)

    def record_stale(self, steps: int) -> None:
        with self._lock:
            self._counts.dropped_stale_steps += steps
        metrics.DROPPED_STEPS.labels("stale").inc(steps)

    def record_queued(self, pooled_steps: int, released_steps: Iterable[int]) -> None:
        """Records the steps now in the credit pool, and those of each batch it just released."""
        with self._lock:
            self._pooled_steps = pooled_steps
            self._released_steps.extend(released_steps)

    def record_batch(self, lags: Counter[int], stats: BatchStats) -> None:
        """Counts a batch that has been trained on. `lags` has its number of steps at each lag."""
        with self._lock:
            self._released_steps.popleft()
            self._counts.batches += 1
            self._counts.trained_steps += lags.total()
            self._lags_in_use.appendleft(lags)
            for age, earlier in enumerate(self._lags_in_use):  # A reused batch is older each time.
                self._interval.lags.update({lag + age: steps for lag, steps in earlier.items()})
            self.record_updates(stats)
        metrics.TRAINED_STEPS.inc(lags.total())
        metrics.BATCHES.inc()

    def record_updates(self, stats: BatchStats) -> None:
        with self._lock:
            self._counts.updates += len(stats.updates)
            self._counts.outliers += stats.outliers
            self.skipped_updates += stats.skipped
            self._interval.effort.updating += stats.seconds
            self._interval.updates += stats.updates
        metrics.UPDATES.inc(len(stats.updates))
        metrics.SKIPPED_UPDATES.inc(stats.skipped)

    def snapshot(self) -> Progress:
        with self._lock:
            return self._counts.model_copy(
                update={
                    "seconds": self._seconds(),
                    "queued_steps": self._pooled_steps + sum(self._released_steps),
                    **self._window.saved_fields(),
                }
            )

    def end_interval(self) -> tuple[Progress, Interval]:
        """Returns the totals and what happened since the last call, and starts a new interval."""
        with self._lock:
            interval, self._interval = self._interval, Interval()
            return self.snapshot(), interval

    def _seconds(self) -> float:
        running = 0.0 if self._started_at is None else clock.now() - self._started_at
        return self._counts.seconds + running

    def _check_stop(self) -> None:
        counts, stop, is_checking = self._counts, self._stop, self._score.unchecked is not None
        for name, value, limit in (
            ("return_mean", -math.inf if counts.score is None else counts.score, stop.return_mean),
            ("steps", counts.env_steps, None if is_checking else stop.steps),
            ("seconds", self._seconds(), stop.seconds),
            ("plateau_steps", counts.plateau_steps, None if is_checking else stop.plateau_steps),
        ):
            if limit is not None and value >= limit:
                self.stopped_by = self.stopped_by or name
