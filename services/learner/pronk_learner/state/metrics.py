"""The learner's Prometheus metrics. Counters count from this process's start."""

from prometheus_client import Counter, Gauge

ENV_STEPS = Counter("pronk_learner_env_steps", "Environment steps received.")
TRAINED_STEPS = Counter("pronk_learner_trained_steps", "Steps trained on, each counted once.")
DROPPED_STEPS = Counter("pronk_learner_dropped_steps", "Steps received and not used.", ["reason"])
EPISODES = Counter("pronk_learner_episodes", "Whole episodes reported.")
RECEIVED_BYTES = Counter("pronk_learner_received_bytes", "Bytes of chunks received.")
DUPLICATE_CHUNKS = Counter("pronk_learner_duplicate_chunks", "Chunks that came a second time.")
REFUSALS = Counter("pronk_learner_refusals", "Messages refused, by the field at fault.", ["field"])
ACTOR_FAILURES = Counter("pronk_learner_actor_failures", "Failures that actors have reported.")
CHECKPOINT_FAILURES = Counter(
    "pronk_learner_checkpoint_failures", "Saves that failed in a storage outage."
)
EXPIRED_LEASES = Counter("pronk_learner_expired_leases", "Grants taken back from slow actors.")
BATCHES = Counter("pronk_learner_batches", "Batches trained on.")
UPDATES = Counter("pronk_learner_updates", "Gradient updates made.")
SKIPPED_UPDATES = Counter("pronk_learner_skipped_updates", "Updates skipped as not finite.")
PUBLISHES = Counter("pronk_learner_publishes", "Weights sent to a store.")
PUBLISH_FAILURES = Counter("pronk_learner_publish_failures", "Failed calls to a store.")
WAITING_ACTORS = Gauge("pronk_learner_waiting_actors", "Actors that wait for credit.")
RANK_ACTORS = Gauge("pronk_learner_rank_actors", "Actors that stream to each rank.", ["rank"])
RANK_STEPS = Counter(
    "pronk_learner_rank_steps", "Steps that each rank has had in batches.", ["rank"]
)
REPLICAS = Gauge("pronk_learner_weights_replicas", "Replicas of the weight store that are in use.")
CHECKPOINT_PERIOD = Gauge("pronk_learner_checkpoint_period_seconds", "checkpoint.every_seconds")
COLLAPSED_ENTROPY = Gauge(
    "pronk_learner_collapsed_entropy_threshold",
    "The entropy below which the policy no longer explores.",
)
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
