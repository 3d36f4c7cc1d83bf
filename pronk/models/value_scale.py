"""Value normalisation that preserves outputs: PopArt (van Hasselt et al. 2016)."""

import torch
from torch import Tensor, nn

_MIN_RATE = 0.01
_MIN_DEVIATION = 1e-2
_MAX_DEVIATIONS, _MAX_REWARDS = 10.0, 30.0


class ValueScale(nn.Module):
    """Converts a value head's outputs, which stay near unit scale, to the units of the rewards."""

    count: Tensor
    mean: Tensor
    deviation: Tensor
    reward_size: Tensor
    """The usual size of the loss's rewards. The learner sets it for each batch."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        """`shape` is (tasks,) for a head with an output for each task (Hessel et al. 2019)."""
        super().__init__()
        self.register_buffer("count", torch.zeros(shape))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))
        self.register_buffer("reward_size", torch.ones(()), persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.mean, outputs, self.deviation)

    def bounded(self, errors: Tensor) -> Tensor:
        """Clamps value errors that are so large that only an outlier reward could cause them."""
        limit = (_MAX_DEVIATIONS * self.deviation).maximum(_MAX_REWARDS * self.reward_size)
        return errors.clamp(-limit, limit)

    @torch.no_grad()
    def follow(
        self, mean: Tensor, variance: Tensor, *layers: nn.Linear, present: Tensor | int = 1
    ) -> None:
        """Moves the statistics towards the `mean` and `variance` of one update's targets.

        It rescales `layers`, the output layers that feed this module, so that no value changes.
        `present` marks the tasks that had any targets. Moments that aren't finite change nothing.
        """
        is_finite = (mean + variance).isfinite()
        mean, variance = mean.where(is_finite, 0.0), variance.where(is_finite, 0.0)
        present = is_finite * present
        self.count += present
        rate = self.count.reciprocal().clamp(_MIN_RATE, 1) * present
        shift = mean - self.mean
        new_variance = (1 - rate) * (
            self.deviation.square() + rate * shift.square()
        ) + rate * variance
        deviation = new_variance.sqrt().clamp(min=_MIN_DEVIATION)

        for layer in layers:
            layer.weight.mul_((self.deviation / deviation).unsqueeze(-1))
            layer.bias.mul_(self.deviation / deviation)
        layers[0].bias.sub_(rate * shift / deviation)
        self.mean += rate * shift
        self.deviation.copy_(deviation)
