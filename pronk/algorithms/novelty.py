"""An exploration bonus for rare observations, from counts of their hashes (Tang et al. 2017)."""

import math

import torch
from torch import Tensor, nn

from pronk.data.batch import Batch
from pronk.models.inputs import Inputs

_BITS = 16
_REMEMBERED_EPISODES = 32
_FIRST_STEPS = 4096
_EASY_ENDINGS = 8
"""If so many episodes terminate in the first steps, it takes no exploration to end one."""


class Novelty(nn.Module):
    """Counts visits to the cells into which random parallel planes cut the network's inputs.

    The planes are about one unit apart, so the inputs should be standardised.
    """

    directions: Tensor
    shifts: Tensor
    bit_values: Tensor
    counts: Tensor
    success_rate: Tensor
    """The share of recent episodes that ended at a goal."""
    easy_endings: Tensor
    """How many episodes terminated in the first steps."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        width = sum(map(math.prod, inputs.shapes.values()))
        self.register_buffer("directions", torch.randn(width, _BITS) / math.sqrt(width))
        self.register_buffer("shifts", torch.rand(_BITS))
        self.register_buffer("bit_values", 2.0 ** torch.arange(_BITS), persistent=False)
        self.register_buffer("counts", torch.zeros(2**_BITS))
        self.register_buffer("success_rate", torch.zeros(()))
        self.register_buffer("easy_endings", torch.zeros(()))

    def forward(self, batch: Batch, inputs: Inputs) -> Tensor:
        """Counts the observations that the steps lead to, and returns each step's bonus [T, B].

        The bonuses have a mean of zero. Otherwise they would pay for prolonging any episode. The
        positive ones fade as episodes succeed, or the agent would linger near its goal, where
        states are rare.
        """
        parts = inputs({name: x[1:].flatten(0, 1) for name, x in batch.observations.items()})
        features = torch.cat([x.flatten(1).float() for x in parts.values()], dim=1)
        stripes = (features @ self.directions + self.shifts).floor()
        bits = stripes - 2 * (stripes / 2).floor()
        cells = (bits * self.bit_values).sum(1).nan_to_num().long().view_as(batch.valid)
        # After a termination, the next observation may be the next episode's first.
        counted = batch.valid & ~batch.terminated
        self._observe_endings(batch)
        visits = batch.joined(counted.float())
        self.counts.index_add_(0, batch.joined(cells).flatten(), visits.flatten())
        bonuses = self.counts[cells].clamp(min=1).rsqrt()
        total, count = batch.means(bonuses * counted, counted.float())
        bonuses = (bonuses - total / count.clamp(min=1e-9)) * counted
        return bonuses.minimum(bonuses * (1 - self.success_rate) ** 2)

    def _observe_endings(self, batch: Batch) -> None:
        """A termination is a success if it pays.

        Where every step costs, a goal may only put an end to that, but so does a pit. The
        difference is that random play falls into a pit, and seldom finds a goal.
        """

        def count(steps: Tensor) -> Tensor:
            return batch.joined((batch.valid & steps).float()).sum()

        is_early = (self.counts.sum() < _FIRST_STEPS).float()
        self.easy_endings += is_early * count(batch.terminated)
        may_be_unpaid = (self.easy_endings < _EASY_ENDINGS).float()
        least = may_be_unpaid * 2 * batch.mean(batch.rewards).clamp(max=0)
        successes = count(batch.terminated & (batch.rewards > least))
        ends = count(batch.terminated | batch.truncated)
        change = (successes - ends * self.success_rate) / ends.clamp(min=_REMEMBERED_EPISODES)
        self.success_rate += change
