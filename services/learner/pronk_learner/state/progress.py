"""The run's counts of steps, episodes and updates, shared by all the learner's threads."""

import math
import threading
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from pronk.config.live import ATTRIBUTE
from pronk.config.run import OVERALL, Config
from pronk.data.chunk import Episodes
from pronk.data.spaces import Array
from pronk.runs.progress import EvaluationResult, Progress
from pronk_learner.state import clock, metrics
from pronk_learner.state.events import SettingsChanged
from pronk_learner.state.intervals import Intervals, Pace
from pronk_learner.state.league import League
from pronk_learner.state.score import Score, Scores, cost_scores
from pronk_learner.state.settings import LiveSettings
from pronk_learner.state.window import ReturnsWindow

_RECENT_BATCHES = 8


class BatchStats(NamedTuple):
    """The result of training on one batch."""

    updates: list[dict[str, float]]
    """The diagnostics of each update that was made."""
    skipped: int
    """How many updates were left out because their loss or gradient was not finite."""
    seconds: float
    outliers: int
    warnings: list[str]


class RunProgress:
    """Counts what is received and trained, and notices when a stop condition is reached."""

    def __init__(self, config: Config, saved: Progress, league: League | None = None) -> None:
        self._lock = self.transaction = threading.RLock()
        """Hold this lock across several calls so that readers never see them half applied."""
        self._counts = saved.model_copy()
        self.settings = LiveSettings(config, self._counts)
        self._intervals = Intervals()
        self.reports = self._intervals.reports
        self._window = ReturnsWindow(config.metrics.return_window, config.env, saved)
        self.league = league
        """It is set in self-play. Hold `transaction` to use it."""
        self._score = Score(config, self._goals, self._counts, self._recent_scores)
        self._actors: dict[int, bool] = {}  # Whether each is on the learner's machine.
        self._started_at: float | None = None
        self._closed = False
        # Steps that were still queued when the checkpoint was saved were lost in the restart.
        self._counts.dropped_restart_steps += saved.queued_steps
        metrics.DROPPED_STEPS.labels("restart").inc(saved.queued_steps)
        self._pooled_steps = 0
        self._released_steps: deque[int] = deque()
        self._lags_in_use: deque[Counter[int]] = deque(maxlen=config.algo.batches_in_use)
        self._recent_batches: deque[tuple[float, int]] = deque(maxlen=_RECENT_BATCHES)
        self.pace: Pace | None = None
        self.skipped_updates = 0
        self.stopped_by: str | None = None
        self._check_stop()

    @property
    def config(self) -> Config:
        """The config, with any changes that have been made during the run."""
        return self.settings.config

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
    def recent_batches(self) -> list[tuple[float, int]]:
        """The seconds that each of the latest batches took, and its number of updates."""
        with self._lock:
            return list(self._recent_batches)

    @property
    def actors(self) -> int:
        return len(self._actors)

    @property
    def are_actors_here(self) -> bool:
        """Whether all the actors are on the learner's machine."""
        with self._lock:
            return all(self._actors.values())

    @property
    def is_open(self) -> bool:
        """Whether new chunks still count.

        Counting ends as soon as a stop condition is met, so the final figures show what met it.
        """
        return not (self._closed or self.stopped_by)

    def outscores(self, other: Progress | None) -> bool:
        """Whether there is a score, and it is above that of an earlier snapshot."""
        with self._lock:
            counts = self._counts
            if counts.score is None or other is None or other.score is None:
                return counts.score is not None
            if counts.task_scores and other.task_scores:
                return counts.balanced(counts.task_scores) > counts.balanced(other.task_scores)
            return counts.score > other.score

    @property
    def is_checking(self) -> bool:
        """Whether the goal awaits its check. Until then no chunk counts, and nothing is trained."""
        return self._score.unchecked is not None and self.is_open

    @property
    def is_ready_to_check(self) -> bool:
        """A reproducible run first trains on the batches that are waiting."""
        with self._lock:
            return self.is_checking and not (self.config.reproducible and self._released_steps)

    @property
    def round_episodes(self) -> int:
        """The fewest episodes that a check's next round should have."""
        return self._score.round_episodes

    def record_round(self, returns: Array | None, costs: Array | None = None) -> None:
        """Takes the returns [tasks, N] of a round of a check, or None if it could not be played.

        `costs` is [tasks, N, constraints]. The pause ends, unless the check needs another round.
        """
        with self._lock:
            each = () if costs is None else costs.mean(axis=0).T
            by_key = dict(zip(self.config.constraints, each, strict=False))
            episode_steps = fmean(self._window.lengths or [math.inf])
            self._score.record_round(returns, self._lowest_scores, episode_steps, by_key)
            self._window.forget(*self._actors)  # The check has reset an actor's environments.
            self._check_stop()

    def record_evaluation(self, result: EvaluationResult) -> None:
        """Follows an evaluation's scores, in a run that is scored by those."""
        with self._lock:
            if self.config.is_scored_by_evaluation and self.is_open and not self.is_checking:
                scores = {**result.task_return_means, OVERALL: result.return_mean}
                self._counts.recent_evaluation = scores | cost_scores(result.cost_means)
                self._score.follow(self._recent_scores, {})
                self._check_stop()

    def change(self, settings: Mapping[str, Any]) -> None:
        """Changes live settings. Returns from before a change of attributes no longer count."""
        with self._lock:
            if not (self.is_open and (made := self.settings.change(settings))):
                return
            self.reports.put(SettingsChanged(made, self.config, self.env_steps))
            if changes_envs := any(key.startswith(ATTRIBUTE) for key in made):
                size = self.config.metrics.return_window
                self._window = ReturnsWindow(size, self.config.env, Progress())
                self._counts.recent_evaluation = {}
                if self.league:
                    self.league.forget_wins()
            if changes_envs or "stop.return_mean" in made:
                self._score.restart(self._goals)

    def stop(self, stopped_by: str) -> None:
        with self._lock:
            if self.is_open:
                self.stopped_by = stopped_by

    def start_clock(self) -> None:
        self._started_at = clock.now()

    def close(self) -> None:
        """Stops the run's clock and the counting of chunks."""
        with self._lock:
            self._counts.seconds, self._started_at = self._seconds(), None
            self._closed = True

    def should_train(self) -> bool:
        """Whether to go on. Batches filled before `stop.steps` was reached are still trained on.

        So are those before any other condition that a reproducible run reaches at a fixed step.
        """
        with self._lock:
            self._check_stop()
            if self.config.reproducible:
                return self.stopped_by not in ("seconds", "callback")
            return self.stopped_by in (None, "steps")

    def record_join(self, actor: int, *, is_here: bool) -> None:
        with self._lock:
            self._actors[actor] = is_here

    def record_leave(self, actor: int) -> None:
        with self._lock:
            self._actors.pop(actor, None)
            self._window.forget(actor)

    def record_rest(self, actor: int) -> None:
        """A resting actor's latest returns would grow old, and hold the score back."""
        with self._lock:
            self._window.forget(actor)

    def record_chunk(self, actor: int, steps: int, episodes: Episodes, wire_bytes: int) -> None:
        with self._lock:
            counts, every = self._counts, self.config.metrics.every_steps
            counts.env_steps += steps
            counts.episodes += (ended := len(episodes.returns) + episodes.outdated)
            if episodes.revision != self.settings.revision:
                episodes = Episodes()
            self._intervals.add_chunk(counts.env_steps, steps, episodes, every)
            self._intervals.current.wire_bytes += wire_bytes
            self._window.add(actor, episodes)
            if self.league:
                self.league.record(episodes.results)
            if episodes.returns and not self.config.is_scored_by_evaluation:
                has_returns = not self.league and self._window.score is not None
                self._score.follow(self._recent_scores, self._window.usual() if has_returns else {})
            if episodes.returns:
                counts.task_units = self._window.task_units(counts.task_score_ranges)
            while stage := self.settings.take_due_stage(self._window.score):
                self._score.restart(self._goals)
                self.change({ATTRIBUTE + name: x for name, x in stage.attributes.items()})
            self._check_stop()
        metrics.ENV_STEPS.inc(steps)
        metrics.EPISODES.inc(ended)
        metrics.RECEIVED_BYTES.inc(wire_bytes)

    def record_effort(
        self,
        *,
        decoding: float,
        decoding_threads: int,
        acting: float,
        fetching: float,
        computing: float,
    ) -> None:
        """Adds the seconds that were spent on one chunk."""
        with self._lock:
            effort = self._intervals.current.effort
            effort.decoding += decoding / decoding_threads
            effort.acting += acting
            effort.fetching += fetching
            effort.computing += computing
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
            if self._intervals.is_line_due and self.is_open:  # Only now do the steps add up.
                self._intervals.end(self.snapshot(), is_timed=False)

    def record_batch(self, lags: Counter[int], stats: BatchStats) -> None:
        """Counts a batch that has been trained on. `lags` has its number of steps at each lag."""
        with self._lock:
            self._released_steps.popleft()
            self._counts.batches += 1
            self._counts.trained_steps += lags.total()
            self._recent_batches.append((stats.seconds, len(stats.updates) + stats.skipped))
            self._lags_in_use.appendleft(lags)
            for age, earlier in enumerate(self._lags_in_use):  # A reused batch is older each time.
                aged = {lag + age: steps for lag, steps in earlier.items()}
                self._intervals.current.lags.update(aged)
            self.record_updates(stats)
        metrics.TRAINED_STEPS.inc(lags.total())
        metrics.BATCHES.inc()

    def record_updates(self, stats: BatchStats) -> None:
        with self._lock:
            self._counts.updates += len(stats.updates)
            self._counts.outliers += stats.outliers
            self.skipped_updates += stats.skipped
            self._intervals.current.effort.updating += stats.seconds
            self._intervals.current.updates += stats.updates
        metrics.UPDATES.inc(len(stats.updates))
        metrics.SKIPPED_UPDATES.inc(stats.skipped)

    def record_measures(self, measures: dict[str, float]) -> None:
        """Logs values that are no update's own. A line has the latest, and not their mean."""
        with self._lock:
            self._intervals.current.measures |= measures

    def snapshot(self) -> Progress:
        with self._lock:
            return self._counts.model_copy(
                update={
                    "seconds": self._seconds(),
                    "queued_steps": self._pooled_steps + sum(self._released_steps),
                    **self._window.saved_fields(),
                    **(self.league.saved_fields() if self.league else {}),
                }
            )

    def end_period(self) -> None:
        """Reports a line because `metrics.every_seconds` have passed, or the run is over."""
        with self._lock:
            self._intervals.end(self.snapshot(), is_timed=True)

    @property
    def _recent_scores(self) -> Scores | None:
        if self.config.is_scored_by_evaluation:
            return self._counts.recent_evaluation or None
        score = (self.league or self._window).score
        if score is None:
            return None
        costs = self._window.costs(self.config.constraints)
        means = {key: float(x.mean()) for key, x in costs.items()}
        return {**self._window.task_scores, OVERALL: score, **cost_scores(means)}

    @property
    def _lowest_scores(self) -> Scores:
        """The worst of the recent episodes, if those are like the episodes of a check."""
        if self.config.is_scored_by_evaluation:
            return {}
        if self.league or self._window.score is None:
            return {OVERALL: 0.0}  # A lost game counts 0.
        costs = self._window.costs(self.config.constraints)
        highest = {key: float(x.max()) for key, x in costs.items()}
        return self._window.lowest() | cost_scores(highest)

    @property
    def _goals(self) -> Scores:
        """A return counts towards the goal only in the curriculum's last stage."""
        return {} if self.settings.next_stage else self.config.stop.goals

    def _seconds(self) -> float:
        running = 0.0 if self._started_at is None else clock.now() - self._started_at
        return self._counts.seconds + running

    def _check_stop(self) -> None:
        counts, stop = self._counts, self.config.stop
        is_checking = self._score.unchecked is not None
        may_level_off = not (is_checking or self.settings.next_stage)
        if self._score.is_reached:
            self.stopped_by = self.stopped_by or stop.goal_key
        for name, value, limit in (
            ("steps", counts.env_steps, None if is_checking else stop.steps),
            ("seconds", self._seconds(), stop.seconds),
            ("plateau_steps", counts.plateau_steps, stop.plateau_steps if may_level_off else None),
        ):
            if limit is not None and value >= limit:
                self.stopped_by = self.stopped_by or name
