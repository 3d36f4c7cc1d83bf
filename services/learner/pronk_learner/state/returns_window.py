"""The recent episodes' returns, and whether their mean can be trusted."""

import heapq
import math
from collections import deque
from collections.abc import Collection, Iterable
from statistics import fmean

from pronk.data.chunk import Episodes
from pronk.models.guard import OUTLIER_RATIO
from pronk.runs.progress import Progress

_MOST_OUTLIERS = 3


class ReturnsWindow:
    """The last episodes to end, checked against each environment's latest.

    Environments that start together finish their shortest episodes first, and a thousand of them
    can fill the window with nothing else. One episode from each environment has no such bias.
    """

    def __init__(self, size: int, info_keys: Iterable[str], saved: Progress) -> None:
        self.returns = deque(saved.recent_returns, maxlen=size)
        self.lengths = deque(saved.recent_lengths, maxlen=size)
        self.info = {key: deque(saved.recent_info.get(key, ()), maxlen=size) for key in info_keys}
        self.score = saved.score if len(saved.recent_returns) == size else None
        """The lower of the two means; None until the window is full and an actor has the other."""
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
            self.score = min(_cautious_mean(self.returns), fmean(self._latest_by_actor.values()))
        else:
            self.score = None

    def forget(self, actor: int) -> None:
        self._latest_by_actor.pop(actor, None)


def _cautious_mean(returns: Collection[float]) -> float:
    """Leaves out up to three enormous returns, so that a glitch can't pass for success."""
    if len(returns) < 4 * _MOST_OUTLIERS:
        return fmean(returns)
    limit = OUTLIER_RATIO * heapq.nlargest(_MOST_OUTLIERS + 1, map(abs, returns))[-1]
    return fmean([x for x in returns if x <= limit] if max(returns) > limit else returns)
