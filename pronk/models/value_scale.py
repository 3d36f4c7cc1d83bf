"""Value normalisation that preserves outputs: PopArt (van Hasselt et al. 2016)."""

import torch
from torch import Tensor, nn

_SLOWEST_RATE = 0.01
_LEAST_DEVIATION = 1e-2


class ValueScale(nn.Module):
    """Takes a value head's outputs, which stay near unit scale, to the units of the rewards."""

    count: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.mean, outputs, self.deviation)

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
