"""Writes the run's logs and its result."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import TYPE_CHECKING

from pronk.config.run import Config
from pronk.errors import InputError
from pronk.host.extras import needing_extra
from pronk.runs.directory import RunDirectory
from pronk.runs.progress import Progress
from pronk.runs.summary import INFO, mean_info, summarize
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.outputs.advice import Adviser
from pronk_learner.state import metrics
from pronk_learner.state.progress import Interval, RunProgress
from pronk_learner.state.supervisor import Supervisor

if TYPE_CHECKING:
    from pronk.runs.tensorboard import EventFile

log = logging.getLogger(__name__)

Line = dict[str, float | None]

_MOST_EPISODES_PER_LINE = 200


class Reporter:
    """Keeps writing while the update loop waits, so that a stall shows."""

    def __init__(
        self,
        config: Config,
        directory: RunDirectory,
        incarnation: int,
        run_progress: RunProgress,
        evaluations: Evaluations,
    ) -> None:
        self._every_seconds = config.metrics.every_seconds
        self._info_keys = [INFO + key for key in config.env.metrics]
        self._directory = directory
        self._incarnation = incarnation
        self._run_progress = run_progress
        self._evaluations = evaluations
        self._before = run_progress.progress()
        self._make_events = _event_file(directory, self._before, config.metrics.tensorboard)
        self._events: EventFile | None = None
        self._is_writing = False
        self._unwritten_episodes: list[Line] = []
        self._learning: Line = {"policy_lag_mean": None}  # Stands until the next update.
        self._adviser = Adviser(config)
        self.latest = self._line(self._before, Interval())
        self.advice = self._adviser.advice(actors=0)
        metrics.show(self.latest, self.advice)

    def begin_writing(self) -> None:
        """Until this is called, lines are shown but the run directory is left alone."""
        self._directory.clear_result()
        self._events, self._is_writing = self._make_events(), True

    @contextmanager
    def running(self, supervisor: Supervisor) -> Iterator[None]:
        """Writes lines on a timer, and one more at the end."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(self._every_seconds):
                self._report()

        thread = supervisor.start("reporter", report)
        try:
            yield
        finally:
            done.set()
            thread.join()
        self._report()

    def write_result(self, stopped_by: str) -> None:
        """A run that was finished before this life began keeps the figures that it ended with."""
        figures = self._directory.result() or self.latest
        self._directory.write_result({**figures, "stopped_by": stopped_by}, self._incarnation)
        log.info("reached stop.%s", stopped_by)

    def _report(self) -> None:
        progress, interval = self._run_progress.end_interval()
        actors = self._run_progress.actors
        self._adviser.add(interval.effort, progress.seconds - self._before.seconds, actors)
        self.advice = self._adviser.advice(actors)
        self.latest, self._before = self._line(progress, interval), progress
        self._unwritten_episodes += self._episode_lines(interval)
        if self._is_writing:
            self._write(progress)
        metrics.show(self.latest, self.advice)
        log.info("%s", summarize(self.latest), extra={"metrics": self.latest})

    def _write(self, progress: Progress) -> None:
        self._directory.append_lines("metrics", [self.latest], self._incarnation)
        episodes, self._unwritten_episodes = self._unwritten_episodes, []
        if episodes:
            self._directory.append_lines("episodes", episodes, self._incarnation)
        if self._events:
            self._events.add([self.latest], time.time() - progress.seconds)

    def _episode_lines(self, interval: Interval) -> list[Line]:
        """An even sample of them, if there are very many."""
        each = [(step, x, i) for step, x in interval.episodes for i in range(len(x.returns))]
        lines = []
        for step, episodes, i in each[:: math.ceil(len(each) / _MOST_EPISODES_PER_LINE) or 1]:
            line: Line = {
                "step": step,
                "return": episodes.returns[i],
                "length": episodes.lengths[i],
                "incarnation": self._incarnation,
            }
            info = zip(self._info_keys, episodes.info[i * len(self._info_keys) :], strict=False)
            lines.append(line | {key: None if math.isnan(x) else x for key, x in info})
        return lines

    def _line(self, progress: Progress, interval: Interval) -> Line:
        if lags := interval.lags:
            self._learning["policy_lag_mean"] = sum(k * n for k, n in lags.items()) / lags.total()
            self._learning["policy_lag_max"] = max(lags)
        logged: defaultdict[str, list[float]] = defaultdict(list)
        for update in interval.updates:  # An algorithm may log a value on only some of them.
            for name, value in update.items():
                logged[name].append(value)
        for name, values in logged.items():
            mean = sum(values) / len(values)
            self._learning[name] = mean if math.isfinite(mean) else None

        returns, seconds = progress.recent_returns, progress.seconds - self._before.seconds
        return {
            "seconds": round(progress.seconds, 3),
            **progress.model_dump(include={"env_steps", "trained_steps", "episodes"}),
            "return_mean": fmean(returns) if returns else None,
            "return_min": min(returns, default=None),
            "return_max": max(returns, default=None),
            "episode_length_mean": fmean(progress.recent_lengths) if returns else None,
            **mean_info(progress.recent_info),
            **self._evaluations.line,
            "steps_per_second": interval.steps / seconds if seconds else None,
            "wire_bytes_per_step": interval.wire_bytes / interval.steps if interval.steps else None,
            **self._learning,
            **progress.model_dump(include={"batches", "updates", "outliers"}),
            "queued_steps": progress.queued_steps,
            "dropped_steps": progress.dropped_stale_steps + progress.dropped_restart_steps,
            **progress.model_dump(include={"dropped_stale_steps", "dropped_restart_steps"}),
            "actors": self._run_progress.actors,
            "incarnation": self._incarnation,
        }


def _event_file(
    directory: RunDirectory, start: Progress, is_wanted: bool
) -> Callable[[], "EventFile | None"]:
    """Refuses at once if the file can't be had, and returns what makes it."""
    if not is_wanted:
        return lambda: None
    if (folder := directory.folder) is None:
        raise InputError(
            f"metrics.tensorboard needs a folder, not {directory}; use pronk plot --tensorboard"
        )
    with needing_extra("tensorboard"):
        from pronk.runs.tensorboard import EventFile
    return lambda: EventFile(folder / "tensorboard", start.env_steps + 1)
