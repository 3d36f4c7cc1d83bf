"""The listeners that write a run's events to its directory, the console and TensorBoard."""

import logging
import time

from pronk.config.run import MetricsConfig
from pronk.errors import InputError
from pronk.host.extras import needing_extra
from pronk.runs.directory import RunDirectory
from pronk.runs.summary import format_return, summarize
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
    TrainingBegan,
)

log = logging.getLogger(__name__)


def make_listeners(
    config: MetricsConfig, directory: RunDirectory, incarnation: int
) -> list[EventListener]:
    """Returns the listeners that a run's events go to. Add a new one here."""
    listeners: list[EventListener] = [RunLogs(directory, incarnation)]
    if config.tensorboard:
        listeners.append(TensorBoardLog(directory))
    return [*listeners, show_in_prometheus, log_to_console]


class RunLogs:
    """Writes metrics.jsonl, episodes.jsonl and result.json."""

    def __init__(self, directory: RunDirectory, incarnation: int) -> None:
        self._directory, self._incarnation = directory, incarnation
        self._has_begun = False
        self._latest: Line = {}
        self._episodes: list[Line] = []

    def __call__(self, event: Event) -> None:
        match event:
            case RunLoaded(line):
                self._latest = line
            case TrainingBegan():
                self._directory.clear_result()
                self._has_begun = True
            case MetricsMeasured(line, episodes):
                self._latest = line
                self._episodes += episodes
                if self._has_begun:
                    self._append()
            case RunFinished(stopped_by):
                # A run that had already finished keeps the figures that it ended with.
                result = {**(self._directory.result() or self._latest), "stopped_by": stopped_by}
                self._directory.write_result(result, self._incarnation)

    def _append(self) -> None:
        self._directory.append_lines("metrics", [self._latest], self._incarnation)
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


def log_to_console(event: Event) -> None:
    match event:
        case MetricsMeasured(line):
            log.info("%s", summarize(line), extra={"metrics": line})
        case CheckpointSaved(name):
            log.info("saved checkpoint %s", name)
        case CheckpointEvaluated(name, _, result):
            log.info(
                "checkpoint %s has a mean return of %s", name, format_return(result.return_mean)
            )
        case RunFinished(stopped_by):
            log.info("reached stop.%s", stopped_by)
