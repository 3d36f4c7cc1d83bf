"""The recent episodes' returns, and whether their mean can be trusted."""

import heapq
import math
from collections import deque
from collections.abc import Collection
from statistics import fmean
from typing import Any

from pronk.config.env import EnvConfig
from pronk.data.chunk import Episodes
from pronk.models.guard import OUTLIER_RATIO
from pronk.runs.progress import Progress

_MAX_OUTLIERS = 3


class ReturnsWindow:
    """The most recent episodes, and the score that `stop.return_mean` is compared with.

    Environments that start together finish their shortest episodes first, and a thousand of them
    can fill the window with nothing else. One episode from each environment has no such bias.

    With several tasks, each also has a window of its own, and the score is the mean over the tasks.
    Otherwise the task with the shortest episodes would decide it.
    """

    def __init__(self, size: int, env: EnvConfig, saved: Progress) -> None:
        self.returns = deque(saved.recent_returns, maxlen=size)
        self.lengths = deque(saved.recent_lengths, maxlen=size)
        self.info = {key: deque(saved.recent_info.get(key, ()), maxlen=size) for key in env.metrics}
        self._names = env.task_names or [""]
        self._by_task = {
            name: deque(saved.recent_task_returns.get(name, ()), maxlen=size)
            for name in env.task_names
        }
        self._successes = {
            name: deque(saved.recent_successes.get(name, ()), maxlen=size) for name in self._names
        }
        self._by_group = {k: deque(x, maxlen=size) for k, x in saved.recent_group_returns.items()}
        self._has_successes = bool(saved.recent_successes)
        self.score = saved.score if len(saved.recent_returns) == size else None
        """The lower of the window's mean and the mean of each environment's latest return.

        It is None until the window is full and some actor has reported the second mean.
        """
        self._latest_by_actor: dict[int, float] = {}

    def add(self, actor: int, episodes: Episodes) -> None:
        if not episodes.returns:
            return
        self.returns.extend(episodes.returns)
        self.lengths.extend(episodes.lengths)
        for i, values in enumerate(self.info.values()):
            values.extend(None if math.isnan(x) else x for x in episodes.info[i :: len(self.info)])
        for key, returns in episodes.group_returns.items():
            self._by_group.setdefault(key, deque(maxlen=self.returns.maxlen)).extend(returns)
        self._has_successes |= bool(episodes.successes)
        # An episode without `is_success` has not succeeded: some environments give it only if true.
        successes = episodes.successes or [False] * len(episodes.returns)
        if not self._by_task:
            self._successes[""].extend(successes)
        for task, value, success in zip(episodes.tasks, episodes.returns, successes, strict=False):
            self._by_task[self._names[task]].append(value)
            self._successes[self._names[task]].append(success)
        if episodes.latest_return_mean is not None:
            self._latest_by_actor[actor] = episodes.latest_return_mean
        windows = self._by_task.values() or [self.returns]
        if all(len(x) == x.maxlen for x in windows) and self._latest_by_actor:
            mean = fmean(map(_mean_without_outliers, windows))
            self.score = min(mean, fmean(self._latest_by_actor.values()))
        else:
            self.score = None

    def saved_fields(self) -> dict[str, Any]:
        """Returns a copy of the window, as fields of `Progress`."""
        successes = self._successes if self._has_successes else {}
        return {
            "recent_returns": list(self.returns),
            "recent_lengths": list(self.lengths),
            "recent_info": {key: list(x) for key, x in self.info.items()},
            "recent_task_returns": {name: list(x) for name, x in self._by_task.items()},
            "recent_group_returns": {key: list(x) for key, x in sorted(self._by_group.items())},
            "recent_successes": {name: list(x) for name, x in successes.items()},
        }

    def forget(self, *actors: int) -> None:
        for actor in actors:
            self._latest_by_actor.pop(actor, None)


def _mean_without_outliers(returns: Collection[float]) -> float:
    """Returns the mean without up to three huge returns, so a glitch can't pass for success."""
    if len(returns) < 4 * _MAX_OUTLIERS:
        return fmean(returns)
    limit = OUTLIER_RATIO * heapq.nlargest(_MAX_OUTLIERS + 1, map(abs, returns))[-1]
    return fmean([x for x in returns if x <= limit] if max(returns) > limit else returns)
