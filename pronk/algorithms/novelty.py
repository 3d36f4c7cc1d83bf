"""An exploration bonus for rare observations, from counts of their hashes (Tang et al. 2017)."""

import math

import torch
from torch import Tensor, nn

from pronk.data.batch import Batch
from pronk.models.inputs import Inputs

_BITS = 16


class Novelty(nn.Module):
    """Counts visits to the cells into which random parallel planes cut the network's inputs.

    The planes are about one unit apart, so the inputs should be standardised.
    """

    directions: Tensor
    shifts: Tensor
    bit_values: Tensor
    counts: Tensor

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        width = sum(map(math.prod, inputs.shapes.values()))
        self.register_buffer("directions", torch.randn(width, _BITS) / math.sqrt(width))
        self.register_buffer("shifts", torch.rand(_BITS))
        self.register_buffer("bit_values", 2.0 ** torch.arange(_BITS), persistent=False)
        self.register_buffer("counts", torch.zeros(2**_BITS))

    def forward(self, batch: Batch, inputs: Inputs) -> Tensor:
        """Counts the observations that the steps lead to, and returns each step's bonus [T, B].

        The bonuses have a mean of zero. Otherwise they would pay for prolonging an episode.
        """
        parts = inputs({name: x[1:].flatten(0, 1) for name, x in batch.observations.items()})
        features = torch.cat([x.flatten(1).float() for x in parts.values()], dim=1)
        stripes = (features @ self.directions + self.shifts).floor()
        bits = stripes - 2 * (stripes / 2).floor()
        cells = (bits * self.bit_values).sum(1).nan_to_num().long().view_as(batch.valid)
        # After a termination, the next observation may be the next episode's first.
        counted = batch.valid & ~batch.terminated
        visits = batch.joined(counted.float())
        self.counts.index_add_(0, batch.joined(cells).flatten(), visits.flatten())
        bonuses = self.counts[cells].clamp(min=1).rsqrt()
        total, count = batch.means(bonuses * counted, counted.float())
        return (bonuses - total / count.clamp(min=1e-9)) * counted
