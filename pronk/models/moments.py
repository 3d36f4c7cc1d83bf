"""A running mean and variance."""

import torch
from torch import Tensor, nn

from pronk import ranks


class RunningMoments(nn.Module):
    """Of all the samples so far. They are buffers, so they go wherever the weights go."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(shape, dtype=torch.float64))

    @torch.no_grad()
    def add(self, samples: Tensor, valid: Tensor) -> None:
        """Takes the `valid` [B] ones of the floats `samples` [B, ...], which it overwrites.

        It takes those of all ranks.
        """
        values, added = samples.reshape(len(samples), -1), ranks.total(valid.sum())
        weights = valid.to(values.dtype) / added.clamp(min=1)
        mean = ranks.total(weights @ values)
        variance = ranks.total(weights @ values.sub_(mean).square_())

        # One sample that overflows would spoil all later ones, so its whole batch is left out.
        is_finite = (mean + variance).isfinite().all()
        added, mean, variance = (x.where(is_finite, 0) for x in (added, mean, variance))

        # Chan, Golub and LeVeque's rule for joining the moments of two samples.
        self.count += added
        share = added / self.count.clamp(min=1)
        shift = mean.view_as(self.mean) - self.mean
        self.mean += share * shift
        self.variance *= 1 - share
        self.variance += share * (variance.view_as(shift) + (1 - share) * shift.square())
