"""The actor's Prometheus metrics."""

from prometheus_client import Counter, Gauge

STEPS = Counter("pronk_actor_env_steps", "Environment steps taken.")
EPISODES = Counter("pronk_actor_episodes", "Whole episodes finished.")
SENT_BYTES = Counter("pronk_actor_sent_bytes", "Bytes of chunks sent.")
RESENT_CHUNKS = Counter("pronk_actor_resent_chunks", "Chunks that had to be sent again.")
RECONNECTS = Counter("pronk_actor_reconnects", "Times that the stream to the learner broke.")
RUN_FINISHED = Gauge("pronk_actor_run_finished", "1 while the actor waits after its run's end.")

_SECONDS = Counter("pronk_actor_seconds", "Where the actor's time goes.", ["phase"])
STEPPING = _SECONDS.labels("stepping")
INFERENCE = _SECONDS.labels("inference")
ENCODING = _SECONDS.labels("encoding")
WAITING_FOR_CREDIT = _SECONDS.labels("waiting_for_credit")
FETCHING_WEIGHTS = _SECONDS.labels("fetching_weights")
EVALUATING = _SECONDS.labels("evaluating")
