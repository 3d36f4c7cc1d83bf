"""Turns the run's progress into a metrics line every few seconds or steps."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from queue import Empty
from statistics import fmean
from typing import Any

from pronk.config.run import Config
from pronk.data.nesting import prefixed
from pronk.host.cpu_load import CpuLoad
from pronk.runs.progress import Progress
from pronk.runs.reading import is_number
from pronk.runs.summary import (
    CHECKING,
    GAP,
    INFO,
    RATING,
    SUCCESS_RATE,
    WIN_RATE,
    mean_info,
    of_task,
)
from pronk_learner.outputs.advice import Adviser, RestingNotice
from pronk_learner.outputs.flat_curve import FlatCurveNotice
from pronk_learner.state.events import (
    CheckpointEvaluated,
    Event,
    Line,
    MetricsMeasured,
    RunLoaded,
    SettingsChanged,
)
from pronk_learner.state.intervals import Interval, Pace
from pronk_learner.state.shared import SharedState

_MAX_EPISODES_PER_LINE = 200


class Reporter:
    """Emits metrics from its own thread, so that a stalled update loop shows in them."""

    def __init__(self, config: Config, incarnation: int, state: SharedState) -> None:
        """Emits `RunLoaded`, so the listeners must have subscribed by now."""
        self._stops_at_plateau = bool(config.stop.plateau_steps)
        self._shows_gap = bool(config.evaluation.env)
        self._checked_key = f"checked_{config.stop.goal_key}"
        self._info_keys = [INFO + key for key in config.env.metrics]
        self._incarnation, self._tasks = incarnation, config.env.task_names
        self._run_progress, self._events, self._supervisor = state
        self._before = self._run_progress.snapshot()
        # The training statistics. Each keeps its last value until there is a new one.
        self._learning: Line = {"policy_lag_mean": None}
        self._evaluation: Line = {}
        self._attributes = config.env.attributes
        self._adviser, self._cpus = Adviser(config), CpuLoad()
        self._resting = RestingNotice(config)
        self._flat_curve = FlatCurveNotice(config, self._before)
        self._events.subscribe(self._note_evaluation)
        self._events.emit(RunLoaded(self._line(self._before, Interval()), self._adviser.advice(0)))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Emits lines as they fall due, and one more at the end."""
        thread = self._supervisor.start("reporter", self._emit_reports)
        try:
            yield
        finally:
            self._run_progress.reports.put(None)
            thread.join()
        self._run_progress.end_period()
        self._run_progress.reports.put(None)
        self._emit_reports()

    def _emit_reports(self) -> None:
        progress, period_began = self._run_progress, time.monotonic()
        while True:
            left = period_began + progress.config.metrics.every_seconds - time.monotonic()
            try:
                report = progress.reports.get(timeout=max(0, left))
            except Empty:
                progress.end_period()
                period_began = time.monotonic()
                continue
            if report is None:
                return
            if isinstance(report, SettingsChanged):
                self._attributes = report.config.env.attributes
                self._events.emit(report)
            else:
                self._report(*report)

    def _note_evaluation(self, event: Event) -> None:
        if isinstance(event, CheckpointEvaluated):
            evaluation: Line = {
                "eval_return_mean": event.result.return_mean,
                "eval_cut_episodes": event.result.cut_episodes,
                "eval_env_steps": event.env_steps,
                **prefixed(f"eval_{INFO}", event.result.cost_means),
            }
            if self._shows_gap and event.training_return is not None:
                evaluation[GAP] = event.result.return_mean - event.training_return
            self._evaluation = evaluation

    def _report(self, progress: Progress, interval: Interval) -> None:
        actors = self._run_progress.actors
        self._adviser.add(interval.effort, progress.seconds - self._before.seconds, actors)
        line, self._before = self._line(progress, interval), progress
        episodes = self._episode_lines(interval)
        pace = self._run_progress.pace
        are_actors_here = self._run_progress.are_actors_here
        is_full = are_actors_here and self._cpus.are_full()
        advice = self._adviser.advice(actors, pace, are_cpus_full=is_full)
        self._resting.note(progress.seconds, actors, pace, are_actors_here)
        self._flat_curve.note(progress)
        self._events.emit(MetricsMeasured(line, episodes, advice))

    def _episode_lines(self, interval: Interval) -> list[Line]:
        """Returns the lines for episodes.jsonl, evenly subsampled if there are very many."""
        each = [(step, x, i) for step, x in interval.episodes for i in range(len(x.returns))]
        lines = []
        for step, episodes, i in each[:: math.ceil(len(each) / _MAX_EPISODES_PER_LINE) or 1]:
            line: dict[str, Any] = {
                "step": step,
                "return": episodes.returns[i],
                "length": episodes.lengths[i],
                "incarnation": self._incarnation,
            }
            if episodes.tasks:
                line["task"] = self._tasks[episodes.tasks[i]]
            if episodes.successes:
                line["is_success"] = episodes.successes[i]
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
        logged.update({name: [value] for name, value in interval.measures.items()})
        for name, values in logged.items():
            mean = sum(values) / len(values)
            self._learning[name] = mean if math.isfinite(mean) else None

        returns, seconds = progress.recent_returns, progress.seconds - self._before.seconds
        check = {
            self._checked_key: progress.checked_return_mean,
            "checked_env_steps": progress.checked_env_steps,
            **prefixed(f"checked_{INFO}", progress.checked_costs),
        }
        return {
            "seconds": round(progress.seconds, 3),
            **progress.model_dump(include={"env_steps", "trained_steps", "episodes"}),
            **_means("return_mean", progress.recent_task_returns or {"": returns}),
            "return_min": min(returns, default=None),
            "return_max": max(returns, default=None),
            "episode_length_mean": fmean(progress.recent_lengths) if returns else None,
            **_means(SUCCESS_RATE, progress.recent_successes),
            **{key: fmean(x) if x else None for key, x in progress.recent_group_returns.items()},
            **_self_play(progress),
            **mean_info(progress.recent_info),
            **{f"attribute_{name}": x for name, x in self._attributes.items() if is_number(x)},
            **self._evaluation,
            **(check if progress.checked_env_steps else {}),
            **({CHECKING: 1} if self._run_progress.is_checking else {}),
            **({"plateau_steps": progress.plateau_steps} if self._stops_at_plateau else {}),
            "steps_per_second": interval.steps / seconds if seconds else None,
            "wire_bytes_per_step": interval.wire_bytes / interval.steps if interval.steps else None,
            **self._learning,
            **progress.model_dump(include={"batches", "updates", "outliers"}),
            "queued_steps": progress.queued_steps,
            "dropped_steps": progress.dropped_stale_steps + progress.dropped_restart_steps,
            **progress.model_dump(include={"dropped_stale_steps", "dropped_restart_steps"}),
            "actors": self._run_progress.actors,
            **_pace(self._run_progress.pace),
            "incarnation": self._incarnation,
        }


def _pace(pace: Pace | None) -> Line:
    if not pace:
        return {}
    ratio = {"replay_ratio": pace.replay_ratio} if pace.replay_ratio else {}
    return {"working_actors": pace.working_actors, **ratio}


def _self_play(progress: Progress) -> Line:
    """Returns the policy's rating and win rate, and the same for each fixed opponent."""
    if not (wins := progress.recent_wins):
        return {}
    ratings = {of_task(RATING, name): progress.ratings[name].mean for name in wins}
    return {RATING: progress.ratings[""].mean, **ratings, **_means(WIN_RATE, wins)}


def _means(key: str, windows: Mapping[str, Sequence[float]]) -> Line:
    """Returns each named task's mean, and under `key` the mean of those once all have one."""
    means = {name: fmean(values) if values else None for name, values in windows.items()}
    known = [mean for mean in means.values() if mean is not None]
    overall = {key: fmean(known) if len(known) == len(means) else None} if means else {}
    return overall | {of_task(key, name): mean for name, mean in means.items() if name}
