"""The one stream of a run's events. Logs, TensorBoard, Prometheus and `pronk status` listen to it.

To send a run's progress somewhere new, write a listener and subscribe it in outputs/listeners.py.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pronk.config.run import Config
from pronk.runs.progress import EvaluationResult
from pronk.v1.learner_service_pb2 import Advice

Line = dict[str, float | None]


@dataclass(frozen=True)
class RunLoaded:
    """The first event. Its line has the counts that the learner starts from."""

    line: Line
    advice: Advice | None


@dataclass(frozen=True)
class TrainingBegan:
    """The run directory may be written from now on. A resumed run first trains on one batch."""


@dataclass(frozen=True)
class MetricsMeasured:
    """A line of metrics.jsonl, and the lines of episodes.jsonl since the one before."""

    line: Line
    episodes: list[Line]
    advice: Advice | None


@dataclass(frozen=True)
class SettingsChanged:
    """A callback or the curriculum has changed `settings`, which makes the config `config`."""

    settings: dict[str, Any]
    config: Config
    env_steps: int


@dataclass(frozen=True)
class CheckpointSaved:
    name: str


@dataclass(frozen=True)
class CheckpointEvaluated:
    name: str
    env_steps: int
    result: EvaluationResult
    training_return: float | None = None
    """The mean return of the training episodes when the checkpoint was saved."""


@dataclass(frozen=True)
class RunFinished:
    """The run has reached a stop condition, and its last checkpoint is saved."""

    stopped_by: str


Event = (
    RunLoaded
    | TrainingBegan
    | MetricsMeasured
    | SettingsChanged
    | CheckpointSaved
    | CheckpointEvaluated
    | RunFinished
)
EventListener = Callable[[Event], None]


class EventStream:
    """Calls the listeners with one event at a time, on the thread that emits it.

    A listener's error goes to that thread, and so ends the run.
    """

    def __init__(self) -> None:
        self._listeners: list[EventListener] = []
        self._lock = threading.Lock()

    def subscribe(self, listener: EventListener) -> None:
        self._listeners.append(listener)

    def emit(self, event: Event) -> None:
        with self._lock:
            for listener in self._listeners:
                listener(event)
