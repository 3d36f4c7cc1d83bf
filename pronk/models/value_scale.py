"""Value normalisation that preserves outputs: PopArt (van Hasselt et al. 2016)."""

import torch
from torch import Tensor, nn

_SLOWEST_RATE = 0.01
_LEAST_DEVIATION = 1e-2
_MOST_DEVIATIONS, _MOST_REWARDS = 10.0, 30.0


class ValueScale(nn.Module):
    """Takes a value head's outputs, which stay near unit scale, to the units of the rewards."""

    count: Tensor
    mean: Tensor
    deviation: Tensor
    reward_size: Tensor
    """The usual size of the loss's rewards. The learner sets it for each batch."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))
        self.register_buffer("reward_size", torch.ones(()), persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.mean, outputs, self.deviation)

    def bounded(self, errors: Tensor) -> Tensor:
        """Cuts off differences between values that only an outlier among the rewards explains."""
        limit = (_MOST_DEVIATIONS * self.deviation).maximum(_MOST_REWARDS * self.reward_size)
        return errors.clamp(-limit, limit)

    @torch.no_grad()
    def follow(self, mean: Tensor, variance: Tensor, *layers: nn.Linear) -> None:
        """Moves towards one update's targets, and changes `layers` so that no value does.

        They are the output layers whose sum this scales.
        """
        self.count += 1
        rate = self.count.reciprocal().clamp(min=_SLOWEST_RATE)
        shift = mean - self.mean
        spread = (1 - rate) * (self.deviation.square() + rate * shift.square()) + rate * variance
        deviation = spread.sqrt().clamp(min=_LEAST_DEVIATION)

        for layer in layers:
            layer.weight.mul_(self.deviation / deviation)
            layer.bias.mul_(self.deviation / deviation)
        layers[0].bias.sub_(rate * shift / deviation)
        self.mean += rate * shift
        self.deviation.copy_(deviation)
