"""The weight store's Prometheus metrics."""

from prometheus_client import Counter, Gauge

BATCHES = Gauge("pronk_weights_batches", "Batches that the stored weights were trained on.")
BLOB_BYTES = Gauge("pronk_weights_blob_bytes", "Size of the stored weights.")
WAITING_POLLS = Gauge("pronk_weights_waiting_polls", "Polls that wait for newer weights.")
PUBLISHES = Counter("pronk_weights_publishes", "Blobs and differences stored.")
FETCHES = Counter("pronk_weights_fetches", "Copies of the weights sent.")
SENT_BYTES = Counter("pronk_weights_sent_bytes", "Bytes of weights sent.")

_SECONDS = Counter("pronk_weights_seconds", "Total time spent in calls.", ["phase"])
RECEIVING = _SECONDS.labels("receiving")
SENDING = _SECONDS.labels("sending")
