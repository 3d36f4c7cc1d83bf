"""Chooses a number of actor pods from what the learner says that it could use."""

import urllib.request
from collections import deque
from contextlib import suppress
from http.client import HTTPException

from prometheus_client.parser import text_string_to_metric_families

_SECONDS_TO_GROW = 10.0
_SECONDS_TO_SHRINK = 60.0
_FEWEST_ADDED_AT_ONCE = 4
_TOLERANCE = 0.1


class Autoscaler:
    """Grows soon and shrinks late, since a pod costs more to start than to keep for a minute.

    The learner's estimate lags behind a change, so each change starts the waits again.
    """

    def __init__(self, fewest: int, most: int) -> None:
        self._fewest = fewest
        self._most = most
        self._readings: deque[tuple[float, int]] = deque()

    def bounded(self, count: int) -> int:
        return min(max(count, self._fewest), self._most)

    def count(self, now: float, wanted: int | None, present: int, ready: int) -> int:
        """Takes the learner's `wanted` actors at the time `now`, or None if it didn't answer."""
        if wanted is None:
            self._readings.clear()
            return self.bounded(present)
        self._readings.append((now, wanted))
        count = present
        if lately := self._within(now - _SECONDS_TO_GROW):
            may_grow = ready >= present  # Pods that are still pending mean that there is no room.
            limit = present + max(present, _FEWEST_ADDED_AT_ONCE)
            if may_grow and min(lately) > (1 + _TOLERANCE) * present:
                count = min(*lately, limit)
        if lately := self._within(now - _SECONDS_TO_SHRINK):
            self._readings.popleft()
            if max(lately) < (1 - _TOLERANCE) * present:
                count = max(lately)
        if self.bounded(count) != present:
            self._readings.clear()
        return self.bounded(count)

    def _within(self, since: float) -> list[int]:
        """Returns the readings from that time on, or none unless they reach back so far."""
        if self._readings[0][0] > since:
            return []
        return [wanted for time, wanted in self._readings if time >= since]


def wanted_actors(url: str) -> int | None:
    """Reads the learner's metrics. It wants 0 actors until it has measured some."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError, HTTPException), opener.open(url, timeout=5) as response:
        for family in text_string_to_metric_families(response.read().decode()):
            if family.name == "pronk_learner_wanted_actors":
                return int(family.samples[0].value) or None
    return None
