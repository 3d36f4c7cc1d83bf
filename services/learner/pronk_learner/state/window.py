"""The most recent episodes, and the scores that they support."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from pronk.config.env import EnvConfig
from pronk.config.run import OVERALL
from pronk.data.chunk import Episodes
from pronk.data.spaces import Array
from pronk.runs.jackpots import without_disasters, without_jackpots
from pronk.runs.progress import Progress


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
        self.task_scores = dict(saved.task_scores)
        """With several tasks, the mean of each one's window, once there is a `score`."""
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
            means = [fmean(without_jackpots(x)) for x in windows]
            self.task_scores = dict(zip(self._by_task, means, strict=False))
            self.score = min(fmean(means), fmean(self._latest_by_actor.values()))
        else:
            self.score = None

    def usual(self) -> dict[str, float]:
        """Returns the means without rare disasters, which would pass for room to improve."""
        windows = self._by_task.values() or [self.returns]
        means = [fmean(without_jackpots(without_disasters(x))) for x in windows]
        return dict(zip(self._by_task, means, strict=False)) | {OVERALL: fmean(means)}

    def lowest(self) -> dict[str, float]:
        """Returns the lowest return of each task, and of the means over one episode of each."""
        returns = np.array([*self._by_task.values()] or [self.returns])
        lowest = dict(zip(self._by_task, returns.min(axis=1).tolist(), strict=False))
        return lowest | {OVERALL: float(returns.mean(axis=0).min())}

    def costs(self, keys: Iterable[str]) -> dict[str, Array]:
        """Returns the recent episodes' totals for those `constraints` that have any."""
        totals = {key: [x for x in self.info[key] if x is not None] for key in keys}
        return {key: np.array(x) for key, x in totals.items() if x}

    def task_units(self, ranges: Mapping[str, tuple[float, float]]) -> dict[str, float]:
        """Returns each task's gain so far, plus the spread of its latest returns.

        Without the spread, the noise of a task that gains nothing would count as progress.
        """
        units = {}
        for name, (lowest, record) in ranges.items():
            returns = without_jackpots(without_disasters(self._by_task[name]))
            units[name] = max(record - lowest, 0) + float(np.std(returns))
        return units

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
