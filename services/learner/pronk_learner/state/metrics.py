"""The learner's Prometheus metrics. Counters count from this process's start."""

import re
from collections.abc import Mapping
from contextlib import suppress

from prometheus_client import Counter, Gauge

from pronk.runs.summary import INFO
from pronk.v1.learner_service_pb2 import Advice
from pronk_learner.outputs.advice import LIMITS

ENV_STEPS = Counter("pronk_learner_env_steps", "Environment steps received.")
TRAINED_STEPS = Counter("pronk_learner_trained_steps", "Steps trained on, each counted once.")
DROPPED_STEPS = Counter("pronk_learner_dropped_steps", "Steps received and not used.", ["reason"])
EPISODES = Counter("pronk_learner_episodes", "Whole episodes reported.")
RECEIVED_BYTES = Counter("pronk_learner_received_bytes", "Bytes of chunks received.")
DUPLICATE_CHUNKS = Counter("pronk_learner_duplicate_chunks", "Chunks that came a second time.")
REFUSALS = Counter("pronk_learner_refusals", "Messages refused, by the field at fault.", ["field"])
ACTOR_FAILURES = Counter("pronk_learner_actor_failures", "Failures that actors have reported.")
CHECKPOINT_FAILURES = Counter("pronk_learner_checkpoint_failures", "Those that met an outage.")
EXPIRED_LEASES = Counter("pronk_learner_expired_leases", "Grants that ran out unspent.")
BATCHES = Counter("pronk_learner_batches", "Batches trained on.")
UPDATES = Counter("pronk_learner_updates", "Gradient updates made.")
SKIPPED_UPDATES = Counter("pronk_learner_skipped_updates", "Updates left out as not finite.")
PUBLISHES = Counter("pronk_learner_publishes", "Weights sent to a store.")
PUBLISH_FAILURES = Counter("pronk_learner_publish_failures", "Failed calls to a store.")
WAITING_ACTORS = Gauge("pronk_learner_waiting_actors", "Actors that wait for credit.")
RANK_ACTORS = Gauge("pronk_learner_rank_actors", "Actors that stream to each rank.", ["rank"])
RANK_STEPS = Counter(
    "pronk_learner_rank_steps", "Steps that each rank has had in batches.", ["rank"]
)
REPLICAS = Gauge("pronk_learner_weights_replicas", "Replicas of the weight store that are in use.")
LAST_CHECKPOINT = Gauge(
    "pronk_learner_last_checkpoint_timestamp_seconds",
    "When this process last saved a checkpoint, or else when it started.",
)
CHECKPOINT_PERIOD = Gauge("pronk_learner_checkpoint_period_seconds", "checkpoint.every_seconds")
COLLAPSED_ENTROPY = Gauge(
    "pronk_learner_collapsed_entropy_threshold",
    "The entropy below which the policy no longer explores.",
)
_INFO = Gauge("pronk_learner_episode_info_mean", "Each of env.metrics, over the window.", ["key"])
_WANTED_ACTORS = Gauge("pronk_learner_wanted_actors", "Actors that would keep the learner busy.")
_LIMITED_BY = Gauge("pronk_learner_limited_by", "1 for what limits the run's speed.", ["limit"])
LAST_CHECKPOINT.set_to_current_time()
DROPPED_STEPS.labels("stale")
REFUSALS.labels("spaces")

_SECONDS = Counter("pronk_learner_seconds", "Where the update loop's time goes.", ["phase"])
WAITING_FOR_DATA = _SECONDS.labels("waiting_for_data")
UPDATING = _SECONDS.labels("updating")

_BACKGROUND = Counter("pronk_learner_background_seconds", "Time on other threads.", ["phase"])
DECODING = _BACKGROUND.labels("decoding")
BATCHING = _BACKGROUND.labels("batching")
PACKING_WEIGHTS = _BACKGROUND.labels("packing_weights")
CHECKPOINTING = _BACKGROUND.labels("checkpointing")

_COUNTED = {"seconds", "env_steps", "trained_steps", "episodes", "batches", "updates"}
_GAUGES: dict[str, Gauge] = {}


def show(line: Mapping[str, float | None], advice: Advice | None) -> None:
    """Makes a gauge of each value in a metrics line that no counter gives, once it isn't null."""
    for name, value in line.items():
        if value is None or name in _COUNTED or name.startswith("dropped_"):
            continue
        if name.startswith(INFO):
            _INFO.labels(name.removeprefix(INFO)).set(value)
            continue
        if name not in _GAUGES:
            _GAUGES[name] = _gauge(name)
        _GAUGES[name].set(value)
    if advice:
        _WANTED_ACTORS.set(advice.wanted_actors)
        for limit in LIMITS:
            _LIMITED_BY.labels(limit).set(limit == advice.limited_by)


def _gauge(key: str) -> Gauge:
    """A user's algorithm can log any key, even the name of a metric above."""
    name, about = re.sub(r"[^0-9A-Za-z]", "_", key), f"`{key}` in the latest metrics line."
    while True:
        with suppress(ValueError):
            return Gauge(f"pronk_learner_{name}", about)
        name += "_logged"
