"""What a run's logs say about how its training went, as plain numbers."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from pronk.config.live import ATTRIBUTE
from pronk.data.spaces import Array
from pronk.runs.directory import RunDirectory
from pronk.runs.reading import is_number, lasting_records, read_settings, stream_metrics
from pronk.runs.summary import GOALS

_MAX_LINES = 20_000
_EPISODES_IN_A_SAMPLE = 30
_STANDARD_ERRORS = 3.0


class Series(NamedTuple):
    """The values of one metric, and the steps at which it had them."""

    steps: Array
    values: Array

    def late(self) -> float:
        """The median over the run's last quarter, or NaN if there is no value at all."""
        if not len(self.values):
            return math.nan
        return float(np.median(self.values[self.steps >= 0.75 * self.steps[-1]]))

    def highest(self) -> float:
        return float(self.values.max()) if len(self.values) else math.nan


class History:
    """A run's settings, metrics and episodes. Nothing that the run names is imported."""

    def __init__(self, run: str) -> None:
        self.run = run
        lines, stride = list[dict[str, Any]](), 1
        for number, self.last in enumerate(stream_metrics(run)):
            lines += [self.last] * (number % stride == 0)
            if len(lines) > _MAX_LINES:
                lines, stride = lines[::2], 2 * stride
        self._points: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for line in lines if lines[-1] is self.last else [*lines, self.last]:
            for key in filter(lambda key: is_number(line[key]), line):
                self._points[key].append((line["env_steps"], line[key]))
        self.settings = read_settings(run)
        self.result = RunDirectory(run).result() or {}
        changes = lasting_records(run, "changes")
        stages = [x.get("env_steps") for x in changes if _changes_attributes(x)]
        self._stage_began = max(filter(is_number, stages), default=-1)
        episodes = (x for x in lasting_records(run, "episodes") if is_number(x.get("step")))
        returns = (x.get("return") for x in episodes if x["step"] > self._stage_began)
        self.returns = np.fromiter(filter(is_number, returns), float)
        """The logged episodes' returns since `env.attributes` last changed, oldest first."""

    def __getitem__(self, key: str) -> Series:
        return Series(*np.array(self._points[key], float).reshape(-1, 2).T)

    def setting(self, key: str) -> float:
        """Returns a setting that is a number, or else NaN."""
        return value if is_number(value := self.settings.get(key)) else math.nan

    @property
    def has_reached_goal(self) -> bool:
        return self.result.get("stopped_by") in GOALS

    @property
    def has_enough_episodes(self) -> bool:
        return len(self.returns) >= 2 * _EPISODES_IN_A_SAMPLE

    def samples(self) -> tuple[Array, Array, Array]:
        """Returns the first episodes' returns, those of the best stretch, and the latest."""
        size = max(min(_EPISODES_IN_A_SAMPLE, len(self.returns) // 2), len(self.returns) // 10, 1)
        sums = np.cumsum([0, *self.returns])
        best = int(np.argmax(sums[size:] - sums[:-size]))
        first = self.returns[: min(size, _EPISODES_IN_A_SAMPLE)]
        return first, self.returns[best : best + size], self.returns[-size:]

    @property
    def has_improved(self) -> bool:
        """Whether the latest episodes are clearly better than the first.

        A later stage of a curriculum may be solved from its start, so any return in it will do.
        """
        if self._stage_began >= 0:
            return True
        return len(self.returns) >= 4 and is_above(*self.samples()[::-2])

    @property
    def has_fallen(self) -> bool:
        """Whether the return has risen, and then clearly lost over half of that gain."""
        if not self.has_enough_episodes:
            return False
        first, best, latest = self.samples()
        is_large = best.mean() - latest.mean() > (best.mean() - first.mean()) / 2
        return bool(is_large and is_above(best, first) and is_above(best, latest))

    @property
    def is_far_from_goal(self) -> bool:
        """Whether the return has levelled off less than halfway to `stop.return_mean`."""
        if not self.has_enough_episodes:
            return False
        first, _, latest = self.samples()
        earlier = self.returns[-3 * len(latest) : -2 * len(latest)]
        is_rising = len(earlier) > 0 and is_above(latest, earlier)
        return (
            not is_rising and latest.mean() < (first.mean() + self.setting("stop.return_mean")) / 2
        )


def _changes_attributes(change: dict[str, Any]) -> bool:
    settings = change.get("settings")
    return isinstance(settings, dict) and any(key.startswith(ATTRIBUTE) for key in settings)


def is_above(higher: Array, lower: Array) -> bool:
    """Whether the mean of `higher` exceeds that of `lower` by more than chance would explain."""
    error = math.sqrt(higher.var() / len(higher) + lower.var() / len(lower))
    return bool(higher.mean() - lower.mean() > _STANDARD_ERRORS * error)
