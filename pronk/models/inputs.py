"""From observations as an environment gives them to the floats that an encoder takes."""

import numpy as np
import torch
from torch import Tensor, nn

from pronk.config.model import ModelConfig
from pronk.spaces import Spaces

# Added to a variance, so that a constant feature stays finite. A pixel's is (5 levels) squared,
# or the faintest flicker in a still background would be as loud as anything on the screen.
_FEATURE_VARIANCE_FLOOR = 1e-8
_PIXEL_VARIANCE_FLOOR = 25.0


class Inputs(nn.Module):
    """Makes float32 with an image's channels last; scales pixels to 0..1, or standardises.

    The running statistics are buffers, so they go wherever the weights go. Only `observe` changes
    them. The frames of a stack share theirs.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    gain: Tensor
    offset: Tensor

    def __init__(self, config: ModelConfig, spaces: Spaces) -> None:
        super().__init__()
        self._spaces = spaces
        self._pixels = spaces.channel_axis is not None and spaces.observation.dtype == np.uint8
        self._clip = config.observation_clip if config.normalize_observations else None
        if self._clip is not None:
            shape = self._arranged(torch.empty(1, *spaces.observation.shape)).shape[1:]
            counted = (*shape[:-1], 1) if spaces.stacked else shape
            self.register_buffer("count", torch.zeros((), dtype=torch.float64))
            self.register_buffer("mean", torch.zeros(counted, dtype=torch.float64))
            self.register_buffer("variance", torch.zeros(counted, dtype=torch.float64))
            self.register_buffer("offset", torch.zeros(shape))
            self.register_buffer("gain", torch.full(shape, 1 / 255 if self._pixels else 1.0))

    def forward(self, observations: Tensor) -> Tensor:
        """Takes [B, ...], and leaves it unchanged."""
        inputs = self._arranged(observations).contiguous()
        inputs = inputs.to(torch.float32, copy=self._clip is not None)
        if self._clip is not None:
            return inputs.sub_(self.offset).mul_(self.gain).clamp_(-self._clip, self._clip)
        return inputs.mul_(1 / 255) if self._pixels else inputs

    @torch.no_grad()
    def observe(self, observations: Tensor, valid: Tensor) -> None:
        """Adds the `valid` [B] ones of `observations` [B, ...] to the running statistics."""
        if self._clip is None:
            return
        values = self._arranged(observations[:, -1:] if self._spaces.stacked else observations)
        # Pixels are small whole numbers, for which float32 is precise enough and twice as fast.
        values = values.to(torch.float32 if self._pixels else torch.float64, copy=True).flatten(1)
        added = valid.sum()
        weights = valid.to(values.dtype) / added.clamp(min=1)
        mean = weights @ values
        variance = weights @ values.sub_(mean).square_()

        # Chan, Golub and LeVeque's rule for joining the moments of two samples.
        self.count += added
        share = added / self.count.clamp(min=1)
        shift = mean.view_as(self.mean) - self.mean
        self.mean += share * shift
        self.variance *= 1 - share
        self.variance += share * (variance.view_as(shift) + (1 - share) * shift.square())

        floor = _PIXEL_VARIANCE_FLOOR if self._pixels else _FEATURE_VARIANCE_FLOOR
        self.offset.copy_(self.mean)
        self.gain.copy_((self.variance + floor).rsqrt())

    def _arranged(self, observations: Tensor) -> Tensor:
        if self._spaces.channel_axis == 0:
            return observations.movedim(1, -1)
        return observations if observations.ndim > 1 else observations.unsqueeze(1)
