"""The recent episodes' returns, and whether their mean can be trusted."""

import heapq
import math
from collections import deque
from collections.abc import Collection, Iterable
from statistics import fmean

from pronk.data.chunk import Episodes
from pronk.models.guard import OUTLIER_RATIO
from pronk.runs.progress import Progress

_MAX_OUTLIERS = 3


class ReturnsWindow:
    """The most recent episodes, and the score that `stop.return_mean` is compared with.

    Environments that start together finish their shortest episodes first, and a thousand of them
    can fill the window with nothing else. One episode from each environment has no such bias.
    """

    def __init__(self, size: int, info_keys: Iterable[str], saved: Progress) -> None:
        self.returns = deque(saved.recent_returns, maxlen=size)
        self.lengths = deque(saved.recent_lengths, maxlen=size)
        self.info = {key: deque(saved.recent_info.get(key, ()), maxlen=size) for key in info_keys}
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
        if episodes.latest_return_mean is not None:
            self._latest_by_actor[actor] = episodes.latest_return_mean
        if len(self.returns) == self.returns.maxlen and self._latest_by_actor:
            self.score = min(
                _mean_without_outliers(self.returns), fmean(self._latest_by_actor.values())
            )
        else:
            self.score = None

    def forget(self, actor: int) -> None:
        self._latest_by_actor.pop(actor, None)


def _mean_without_outliers(returns: Collection[float]) -> float:
    """Returns the mean without up to three huge returns, so a glitch can't pass for success."""
    if len(returns) < 4 * _MAX_OUTLIERS:
        return fmean(returns)
    limit = OUTLIER_RATIO * heapq.nlargest(_MAX_OUTLIERS + 1, map(abs, returns))[-1]
    return fmean([x for x in returns if x <= limit] if max(returns) > limit else returns)
