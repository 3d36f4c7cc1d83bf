"""Logs a run's events. As JSON, the log has all that `pronk watch` shows."""

import json
import logging
from contextlib import suppress
from typing import Any

from pronk.config.run import StopConfig
from pronk.errors import PronkError
from pronk.runs.directory import RunDirectory
from pronk.runs.ending import ending_of
from pronk.runs.summary import describe_stop, format_return, summarize
from pronk_learner.state.events import (
    CheckpointEvaluated,
    CheckpointSaved,
    Event,
    MetricsMeasured,
    RunFinished,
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
            }
        return None
