"""The score that a run may claim, which decides when it stops and which checkpoint is the best."""

import heapq
import math
from collections import deque
from collections.abc import Collection
from statistics import fmean
from typing import Any

from pronk.config.env import EnvConfig
from pronk.config.run import Config
from pronk.data.chunk import Episodes
from pronk.models.moments import OUTLIER_RATIO
from pronk.runs.progress import Progress

_NOTABLE_GAIN = 0.02
"""A gain counts against a plateau if it is this fraction of all the gain so far."""


class Score:
    """Follows the returns window's score, and keeps its own state in the run's `counts`.

    The window's episodes were played by earlier weights. So a score that meets `stop.return_mean`
    counts only once the present weights have met it too, in a check on new episodes.
    """

    def __init__(
        self, config: Config, goal: float | None, counts: Progress, first: float | None
    ) -> None:
        self._goal, self._check_episodes = goal, config.check_episodes
        self._counts = counts
        self._next_check_at, self._is_check_outdated = 0, False
        counts.score = first
        checked = counts.checked_return_mean
        if (
            first is not None
            and checked is not None
            and counts.checked_env_steps == counts.env_steps
        ):
            counts.score = self._after_check(first, checked)  # The goal may have been raised.
        self.unchecked: float | None = None
        """The score that is waiting for a check. Training pauses while there is one."""

    def restart(self, goal: float | None) -> None:
        """Forgets the scores so far, because the goal or the environments have changed."""
        counts, self._goal = self._counts, goal
        counts.score = counts.score_range = counts.checked_return_mean = None
        counts.checked_env_steps = 0
        self._is_check_outdated = self.unchecked is not None

    def follow(self, score: float | None) -> None:
        if score is None or self._goal is None or score < self._goal or not self._check_episodes:
            self._accept(score)
        elif self._counts.episodes >= self._next_check_at:
            self.unchecked = score

    def record_check(self, return_mean: float | None) -> None:
        """Takes a check's result. If there is none, the window's score has to do."""
        counts, score, self.unchecked = self._counts, self.unchecked, None
        if self._is_check_outdated:
            score, self._is_check_outdated = None, False
        if score is not None and return_mean is not None:
            counts.checked_return_mean, counts.checked_env_steps = return_mean, counts.env_steps
            score = self._after_check(score, return_mean)
        self._accept(score)
        # Checks play at most as many episodes as training does.
        self._next_check_at = counts.episodes + self._check_episodes

    def _after_check(self, score: float, checked: float) -> float:
        """Weights that fail a check are scored by it, so that they don't pass for the best."""
        has_failed = self._check_episodes and self._goal is not None and checked < self._goal
        return min(score, checked) if has_failed else score

    def _accept(self, score: float | None) -> None:
        counts = self._counts
        counts.score = score
        if score is None:
            return
        lowest, record = counts.score_range or (score, score)
        if not counts.score_range or score > record + _NOTABLE_GAIN * (record - lowest):
            record, counts.gain_env_steps = score, counts.env_steps
        counts.score_range = min(lowest, score), record


_MAX_OUTLIERS = 3
_OUTLIER_SPREADS = 5
"""An outlier exceeds the other returns by this many times their range."""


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
    """Returns the mean without up to three returns that are far above all the others.

    A glitch or a jackpot would otherwise set a score that no later policy can beat.
    """
    if len(returns) < 4 * _MAX_OUTLIERS:
        return fmean(returns)
    highest_usual = heapq.nlargest(_MAX_OUTLIERS + 1, returns)[-1]
    spread = highest_usual - min(returns)
    # Where the others are all alike, a rare success is the only sign of progress.
    gap = _OUTLIER_SPREADS * spread or OUTLIER_RATIO * abs(highest_usual) or math.inf
    return fmean([x for x in returns if x <= highest_usual + gap])
