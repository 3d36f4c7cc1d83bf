"""A running mean and variance, plain or robust to outliers and changes of scale."""

import torch
from torch import Tensor, nn

from pronk.data import ranks
from pronk.models.guard import OUTLIER_RATIO, Guard, known_false

_MAX_OUTLIER_FRACTION = 1 / 8
"""Values that make up more of a batch than this are not outliers."""
_TRIMMING_ROUNDS, _TRIMMING_DEVIATIONS = 3, 3.0

# The scale has changed once the deviation has been this much wider or narrower than before, for
# long enough to rule out a phase of an episode. A better policy often narrows a feature a little.
_WIDER, _NARROWER = 5.0, 100.0
_MIN_BATCHES, _MIN_EPISODES, _MAX_BATCHES = 16, 100, 1000


class RunningMoments(nn.Module):
    """The mean and variance of all samples so far, as buffers that travel with the weights."""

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
        """Adds all ranks' float `samples` [B, ...] where `valid` [B]. It overwrites `samples`."""
        self.merge(*batch_moments(samples.reshape(len(samples), -1), valid))

    def merge(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        self.count += count
        share = count / self.count.clamp(min=1)
        _merge(self.mean.view(-1), self.variance.view(-1), share, mean, variance)


class MomentsGuard(Guard):
    """Adds samples to running moments without their outliers, and notices a change of scale.

    Each feature is judged on its own. When its scale has changed, its moments start again from
    the batches since the change. That also repairs them after a burst of undetected outliers.
    """

    batches: Tensor
    """For each feature, how many batches in a row have been on another scale."""
    episodes: Tensor
    """How many episodes have ended in those batches."""
    mean: Tensor
    """For each feature, the mean of those batches."""
    variance: Tensor
    """For each feature, the variance of those batches."""
    plain_range: Tensor

    def __init__(self, subject: str, features: int, plain_range: Tensor | None = None) -> None:
        """No value within `plain_range` [features] of the mean is unusual, however rare it is."""
        names = "batches", "episodes", "mean", "variance"
        super().__init__(subject, **{x: torch.zeros(features, dtype=torch.float64) for x in names})
        plain_range = torch.zeros(features) if plain_range is None else plain_range
        self.register_buffer("plain_range", plain_range.double(), persistent=False)

    @torch.no_grad()
    def add(
        self,
        moments: RunningMoments,
        samples: Tensor,
        valid: Tensor,
        ends: Tensor,
        usual_range: Tensor | None = None,
    ) -> None:
        """Like `moments.add` for float64 `samples`, which it leaves unchanged.

        `ends` is true at each step that ended an episode. A caller that knows a `usual_range`
        counts the outliers itself, and no value within that range is one.
        """
        values = samples.reshape(len(samples), -1)
        count, mean, variance = batch_moments(values.clone(), valid)
        old_mean, old_variance = moments.mean.view(-1), moments.variance.view(-1)
        is_wide = variance > _WIDER**2 * old_variance
        is_narrow = variance < old_variance / _NARROWER**2
        if known_false(is_wide | is_narrow | (self.batches > 0)):
            moments.merge(count, mean, variance)
            return

        if not known_false(is_wide):
            at = is_wide.nonzero()[:, 0] if is_wide.is_cpu else slice(None)
            least = self.plain_range if usual_range is None else self.plain_range + usual_range
            known = old_mean[at], old_variance[at], least[at]
            outliers = _outliers(values[:, at], valid[:, None], *known) & is_wide[at]
            has_any = (found := ranks.total(outliers.sum(0))) > 0
            clean_mean, clean_variance = _masked_moments(values[:, at], valid[:, None] & ~outliers)
            mean[at] = clean_mean.where(has_any, mean[at])
            variance[at] = clean_variance.where(has_any, variance[at])
            if usual_range is None:
                self.events[0] += found.sum()
        moments.merge(count, mean, variance)
        self._follow_scale(old_mean, old_variance, count > 0, mean, variance, ends)

    def _follow_scale(
        self,
        running_mean: Tensor,
        running_variance: Tensor,
        has_samples: Tensor,
        mean: Tensor,
        variance: Tensor,
        ends: Tensor,
    ) -> None:
        self.batches += has_samples
        self.episodes += ranks.total(ends.sum())
        _merge(self.mean, self.variance, has_samples / self.batches.clamp(min=1), mean, variance)
        is_wide = self.variance > (_WIDER**2 * running_variance).maximum(self.plain_range.square())
        # A variance this far below its mean is a constant's rounding error.
        varies = self.variance > 1e-24 * self.mean.square()
        differs = varies & (is_wide | (self.variance < running_variance / _NARROWER**2))
        has_lasted = (self.batches >= _MIN_BATCHES) & (self.episodes >= _MIN_EPISODES)
        changed = differs & (has_lasted | (self.batches >= _MAX_BATCHES))

        running_mean.copy_(self.mean.where(changed, running_mean))
        running_variance.copy_(self.variance.where(changed, running_variance))
        self.events[1] += changed.any()
        for streak in (self.batches, self.episodes, self.mean, self.variance):
            streak.mul_(differs & ~changed)


def batch_moments(values: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and variance of the `valid` rows of all ranks' `values`. It overwrites them.

    A batch whose moments are not finite would spoil all later ones, so its count is 0.
    """
    count = ranks.total(valid.sum())
    weights = valid.to(values.dtype) / count.clamp(min=1)
    mean = ranks.total(weights @ values)
    variance = ranks.total(weights @ values.sub_(mean).square_())
    is_finite = (mean + variance).isfinite().all()
    return count.where(is_finite, 0), mean.where(is_finite, 0), variance.where(is_finite, 0)


def _merge(
    mean: Tensor, variance: Tensor, share: Tensor, new_mean: Tensor, new_variance: Tensor
) -> None:
    """Chan, Golub and LeVeque's rule for joining the moments of two samples, in place."""
    shift = new_mean - mean
    mean += share * shift
    variance *= 1 - share
    variance += share * (new_variance + (1 - share) * shift.square())


def _masked_moments(values: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean and variance of each column of `values` [B, F], where `kept` is true."""
    count = ranks.total(kept.sum(0)).clamp(min=1)
    mean = ranks.total(values.where(kept, 0.0).sum(0)) / count
    return mean, ranks.total((values - mean).square().where(kept, 0.0).sum(0)) / count


def _outliers(
    values: Tensor, valid: Tensor, old_mean: Tensor, old_variance: Tensor, least_range: Tensor
) -> Tensor:
    """Marks values that are rare in their batch, and far from both the batch and earlier values.

    The bulk of the batch is found by sigma clipping, which works in a run's first batch too.
    """
    count = ranks.total(valid.sum())
    is_new = valid & ((values - old_mean).square() > OUTLIER_RATIO**2 * old_variance)
    bulk = valid & ~(is_new & (ranks.total(is_new.sum(0)) <= _MAX_OUTLIER_FRACTION * count))
    for _ in range(_TRIMMING_ROUNDS):
        mean, variance = _masked_moments(values, bulk)
        bulk = bulk & ((values - mean).square() <= _TRIMMING_DEVIATIONS**2 * variance)
    mean, variance = _masked_moments(values, bulk)

    # A feature that has been constant gives no scale to judge by.
    variance = variance.maximum(old_variance)
    has_scale = variance > 1e-24 * mean.square()
    threshold = (OUTLIER_RATIO * variance.sqrt()).maximum(least_range)
    far = valid & has_scale & ((values - mean).abs() > threshold)
    return far & (ranks.total(far.sum(0)) <= _MAX_OUTLIER_FRACTION * count)
