"""The listener that shows a run's events as Prometheus gauges."""

import re
from contextlib import suppress

from prometheus_client import Gauge

from pronk.data.seats import AGENT_RETURN, POLICY_RETURN
from pronk.runs.summary import INFO, RATING, TASK_KEYS, WIN_RATE
from pronk.v1.learner_service_pb2 import Advice
from pronk_learner.outputs.advice import LIMITS
from pronk_learner.state.events import CheckpointSaved, Event, Line, MetricsMeasured, RunLoaded

_INFO = Gauge("pronk_learner_episode_info_mean", "Each of env.metrics, over the window.", ["key"])
_BY_TASK = {
    key: Gauge(f"pronk_learner_task_{key}", f"`{key}` of each of env.tasks.", ["task"])
    for key in TASK_KEYS
}
_BY_NAME = _BY_TASK | {
    key: Gauge(f"pronk_learner_{name}", about, [label])
    for key, name, label, about in (
        (AGENT_RETURN, AGENT_RETURN, "agent", "Each agent's return, over the window."),
        (POLICY_RETURN, POLICY_RETURN, "policy", "The mean return of each policy's agents."),
        (WIN_RATE, "opponent_win_rate", "opponent", "Wins against each fixed opponent."),
        (RATING, "opponent_rating", "opponent", "Each fixed opponent's rating."),
    )
}
_WANTED_ACTORS = Gauge("pronk_learner_wanted_actors", "Actors that would keep the learner busy.")
_LIMITED_BY = Gauge("pronk_learner_limited_by", "1 for what limits the run's speed.", ["limit"])
_LAST_CHECKPOINT = Gauge(
    "pronk_learner_last_checkpoint_timestamp_seconds",
    "When this process last saved a checkpoint, or else when it started.",
)
_LAST_CHECKPOINT.set_to_current_time()

_HAVE_COUNTERS = {"seconds", "env_steps", "trained_steps", "episodes", "batches", "updates"}
_GAUGES: dict[str, Gauge] = {}


def show_in_prometheus(event: Event) -> None:
    match event:
        case RunLoaded(line, advice) | MetricsMeasured(line, _, advice):
            _show_line(line)
            if advice:
                _show_advice(advice)
        case CheckpointSaved():
            _LAST_CHECKPOINT.set_to_current_time()


def _show_line(line: Line) -> None:
    """Sets a gauge for each value of a metrics line that isn't null and has no counter."""
    for name, value in line.items():
        if value is None or name in _HAVE_COUNTERS or name.startswith("dropped_"):
            continue
        if name.startswith(INFO):
            _INFO.labels(name.removeprefix(INFO)).set(value)
            continue
        key, _, label = name.partition("/")
        if label and key in _BY_NAME:
            _BY_NAME[key].labels(label).set(value)
            continue
        if name not in _GAUGES:
            _GAUGES[name] = _new_gauge(name)
        _GAUGES[name].set(value)


def _show_advice(advice: Advice) -> None:
    _WANTED_ACTORS.set(advice.wanted_actors)
    for limit in LIMITS:
        _LIMITED_BY.labels(limit).set(limit == advice.limited_by)


def _new_gauge(key: str) -> Gauge:
    """Creates a gauge. A user's algorithm can log any key, so a name in use gets a suffix."""
    name, about = re.sub(r"[^0-9A-Za-z]", "_", key), f"`{key}` in the latest metrics line."
    while True:
        with suppress(ValueError):
            return Gauge(f"pronk_learner_{name}", about)
        name += "_logged"
