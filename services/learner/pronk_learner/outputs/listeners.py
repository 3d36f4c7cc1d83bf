"""The listeners that write a run's events to its directory, the console and elsewhere."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from pronk.config.run import Config, StopConfig
from pronk.errors import InputError, PronkError
from pronk.host.extras import needing_extra
from pronk.runs.directory import Incarnation, RunDirectory
from pronk.runs.ending import ending_of
from pronk.runs.summary import describe_stop, format_return, summarize
from pronk.runs.tracking import Trackers
from pronk_learner.outputs.prometheus import show_in_prometheus
from pronk_learner.state.events import (
    CheckpointEvaluated,
    CheckpointSaved,
    Event,
    EventListener,
    Line,
    MetricsMeasured,
    RunFinished,
    RunLoaded,
    SettingsChanged,
    TrainingBegan,
)

log = logging.getLogger(__name__)


class ConsoleLog:
    """A listener. It must come after the one that writes result.json."""

    def __init__(self, directory: RunDirectory, stop: StopConfig) -> None:
        self._directory, self._stop = directory, stop
        self._has_trained = False

    def __call__(self, event: Event) -> None:
        if not log.isEnabledFor(logging.INFO):
            return
        match event:
            case TrainingBegan():
                self._has_trained = True
            case MetricsMeasured(line):
                self._log(summarize(line), metrics=line)
            case SettingsChanged(settings, config, env_steps):
                self._stop = config.stop
                log.info("at %s steps, changed %s", f"{env_steps:,}", json.dumps(settings))
            case CheckpointSaved(name):
                log.info("saved checkpoint %s", name)
            case CheckpointEvaluated(name, _, result):
                mean = format_return(result.return_mean)
                log.info("checkpoint %s has a mean return of %s", name, mean)
            case RunFinished(stopped_by):
                self._log(f"reached {describe_stop(stopped_by)}", ending=self._ending())

    def _log(self, message: str, **data: object) -> None:
        log.info("%s", message, extra={**data, "stop": self._stop.model_dump(exclude_none=True)})

    def _ending(self) -> dict[str, Any] | None:
        with suppress(PronkError):  # The run has finished, even if it can't be read back now.
            ending = ending_of(str(self._directory), self._directory, self._stop, None)
            return {
                "result": ending.result,
                "was_finished": not self._has_trained,
                "better_score": ending.better_score,
                "breaks_constraints": ending.breaks_constraints,
                "has_env": ending.has_env,
                "is_remote": ending.is_remote,
            }
        return None


@contextmanager
def making_listeners(
    directory: RunDirectory, incarnation: Incarnation
) -> Iterator[list[EventListener]]:
    """Yields the listeners that a run's events go to. Add a new one here."""
    config = incarnation.config
    listeners: list[EventListener] = [RunLogs(directory, incarnation.number)]
    if config.metrics.tensorboard:
        listeners.append(TensorBoardLog(directory))
    with closing(Trackers(config.metrics.trackers, incarnation.run, str(directory))) as trackers:
        if config.metrics.trackers:
            listeners.append(partial(log_to_trackers, trackers, config))
        yield [*listeners, show_in_prometheus, ConsoleLog(directory, config.stop)]


class RunLogs:
    """Writes the run's logs and result.json."""

    def __init__(self, directory: RunDirectory, incarnation: int) -> None:
        self._directory, self._incarnation = directory, incarnation
        self._has_begun = False
        self._latest: Line = {}
        self._episodes: list[Line] = []
        self._unwritten: dict[float | None, Line] = {}  # The latest line at each step count.

    def __call__(self, event: Event) -> None:
        match event:
            case RunLoaded(line):
                self._latest = line
            case TrainingBegan():
                self._directory.clear_result()
                self._has_begun = True
            case MetricsMeasured(line, episodes):
                self._latest = self._unwritten[line["env_steps"]] = line
                self._episodes += episodes
                if self._has_begun:
                    self._append()
            case SettingsChanged(settings, _, env_steps):
                number = self._incarnation
                record = {"env_steps": env_steps, "settings": settings, "incarnation": number}
                self._directory.append_lines("changes", [record], number)
            case RunFinished(stopped_by):
                # A run that had already finished keeps the figures that it ended with.
                result = {**(self._directory.result() or self._latest), "stopped_by": stopped_by}
                self._directory.write_result(result, self._incarnation)

    def _append(self) -> None:
        lines, self._unwritten = self._unwritten, {}
        self._directory.append_lines("metrics", lines.values(), self._incarnation)
        episodes, self._episodes = self._episodes, []
        if episodes:
            self._directory.append_lines("episodes", episodes, self._incarnation)


class TensorBoardLog:
    """Writes an event file in the run directory."""

    def __init__(self, directory: RunDirectory) -> None:
        if directory.folder is None:
            raise InputError(
                f"metrics.tensorboard needs a folder, not {directory}; use pronk plot --tensorboard"
            )
        with needing_extra("tensorboard"):
            from pronk.runs.tensorboard import EventFile
        self._open, self._folder = EventFile, directory.folder / "tensorboard"
        self._file: EventFile | None = None
        self._first_step = 0

    def __call__(self, event: Event) -> None:
        match event:
            case RunLoaded(line):
                self._first_step = int(line["env_steps"] or 0) + 1
            case TrainingBegan():
                self._file = self._open(self._folder, self._first_step)
            case MetricsMeasured(line) if self._file:
                self._file.add([line], time.time() - (line["seconds"] or 0))


def log_to_trackers(trackers: Trackers, first_config: Config, event: Event) -> None:
    match event:
        case TrainingBegan():
            trackers.log_config(first_config)
        case SettingsChanged(_, config):
            trackers.log_config(config)
        case MetricsMeasured(line):
            trackers.log_line(line)
        case RunFinished():
            trackers.mark_finished()
