"""The learner's Prometheus metrics. Counters count from this process's start."""

import math
from collections.abc import Mapping

from prometheus_client import Counter, Gauge

ENV_STEPS = Counter("pronk_learner_env_steps", "Environment steps received.")
TRAINED_STEPS = Counter("pronk_learner_trained_steps", "Steps trained on, each counted once.")
DROPPED_STEPS = Counter("pronk_learner_dropped_steps", "Steps received and not used.", ["reason"])
EPISODES = Counter("pronk_learner_episodes", "Whole episodes reported.")
RECEIVED_BYTES = Counter("pronk_learner_received_bytes", "Bytes of chunks received.")
DUPLICATE_CHUNKS = Counter("pronk_learner_duplicate_chunks", "Chunks that came a second time.")
REFUSALS = Counter("pronk_learner_refusals", "Messages refused, by the field at fault.", ["field"])
EXPIRED_LEASES = Counter("pronk_learner_expired_leases", "Grants that ran out unspent.")
UPDATES = Counter("pronk_learner_updates", "Gradient updates made.")
SKIPPED_UPDATES = Counter("pronk_learner_skipped_updates", "Updates left out as not finite.")
PUBLISHES = Counter("pronk_learner_publishes", "Weights sent to a store.")
PUBLISH_FAILURES = Counter("pronk_learner_publish_failures", "Failed calls to a store.")
WAITING_ACTORS = Gauge("pronk_learner_waiting_actors", "Actors that wait for credit.")
LAST_CHECKPOINT = Gauge(
    "pronk_learner_last_checkpoint_timestamp_seconds", "When this process last saved a checkpoint."
)
DROPPED_STEPS.labels("stale")

_SECONDS = Counter("pronk_learner_seconds", "Where the update loop's time goes.", ["phase"])
WAITING_FOR_DATA = _SECONDS.labels("waiting_for_data")
UPDATING = _SECONDS.labels("updating")

_BACKGROUND = Counter("pronk_learner_background_seconds", "Time on other threads.", ["phase"])
DECODING = _BACKGROUND.labels("decoding")
BATCHING = _BACKGROUND.labels("batching")
PACKING_WEIGHTS = _BACKGROUND.labels("packing_weights")
CHECKPOINTING = _BACKGROUND.labels("checkpointing")

_COUNTED = {"seconds", "env_steps", "trained_steps", "dropped_steps", "episodes", "updates"}
_GAUGES: dict[str, Gauge] = {}


def show_line(line: Mapping[str, float | None]) -> None:
    """Makes a gauge of each value in a metrics line that no counter gives, with NaN for null."""
    for name in line.keys() - _COUNTED:
        if name not in _GAUGES:
            _GAUGES[name] = Gauge(f"pronk_learner_{name}", f"`{name}` in the latest metrics line.")
        value = line[name]
        _GAUGES[name].set(math.nan if value is None else value)
