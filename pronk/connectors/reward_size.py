"""Estimates the usual size of a run's rewards, so that outliers can be recognised."""

import torch
from torch import Tensor

from pronk.data.batch import Batch
from pronk.models.guard import ABSURD_RATIO, GLITCH_RATIO, Guard, known_false

_REMEMBERED_BATCHES = 128
_MIN_REPEATS = 4
_MAX_RATIO = 1e6


class RewardSize(Guard):
    """Tracks the usual reward size: the largest one reached in 4 of the last 128 batches.

    So a large reward that recurs, such as a goal's, soon counts as usual. One that is vastly
    larger than the others must be in a quarter of the batches. Batches with no reward are not
    counted, which keeps sparse rewards from being forgotten.
    """

    peaks: Tensor
    """The largest reward of each of those batches, newest first."""
    usual: Tensor
    """The usual size, or 0 until there has been a nonzero reward."""

    def __init__(self) -> None:
        super().__init__("rewards", peaks=torch.zeros(_REMEMBERED_BATCHES), usual=torch.zeros(()))

    def observe(self, batch: Batch) -> None:
        sizes = batch.joined(batch.rewards.abs().where(batch.valid, 0.0)).nan_to_num().view(-1)
        peak = sizes.amax(0, keepdim=True)
        self.peaks.copy_(torch.cat([peak, self.peaks[:-1]]).where(peak > 0, self.peaks))
        ranked = self.peaks.sort(descending=True).values
        common = ranked.gather(0, (ranked > 0).sum(0, keepdim=True) // 4)
        glitches = (ranked > GLITCH_RATIO * common).sum(0, keepdim=True)
        usual = ranked.gather(0, glitches + (_MIN_REPEATS - 1)).squeeze(0)
        if not known_false(usual == 0):
            usual = usual.where(usual > 0, self._first_estimate(sizes))
            # A run's very first reward shows itself to be an outlier only when others follow.
            self.events[0] += self.usual > ABSURD_RATIO * usual
        self.usual.copy_(usual)
        if not known_false(peak > ABSURD_RATIO * usual):
            self.events[0] += (sizes > ABSURD_RATIO * usual).sum()

    def bounded(self, rewards: Tensor) -> Tensor:
        """Cuts an outlier off at a million times the usual size, so that no loss overflows."""
        limit = _MAX_RATIO * self.usual
        return rewards.clamp(-limit, limit)

    def _first_estimate(self, sizes: Tensor) -> Tensor:
        """Returns the lowest 87th percentile of any batch's nonzero reward sizes so far.

        This stands in for the usual size until enough batches have had rewards.
        """
        place = ((sizes > 0).sum(0, keepdim=True) + 6) // 8
        estimate = sizes.sort(descending=True).values.gather(0, place).squeeze(0)
        is_better = (self.usual == 0) | ((estimate > 0) & (estimate < self.usual))
        return estimate.where(is_better, self.usual)
