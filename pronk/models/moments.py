"""A running mean and variance, plain or robust to outliers and changes of scale."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from pronk.accel.recording import known_false
from pronk.data import ranks
from pronk.data.tensors import Tensors

OUTLIER_RATIO = 100.0
"""An outlier is at least this many times as far out as the usual values are."""

ABSURD_RATIO = 1e4
"""Outliers this far out are reported. Healthy tasks, as with contacts, have milder ones."""
GLITCH_RATIO = 1e5
"""A reward this many times the usual size is taken for a glitch, unless it is common."""

_MAX_OUTLIER_FRACTION = 1 / 8
"""Values that make up more of a batch than this are not outliers."""
_MIN_SCALE = 0.01
"""A feature that has hardly varied yet may begin to, so "absurd" is judged by at least this."""
_TRIMMING_ROUNDS, _TRIMMING_DEVIATIONS = 3, 3.0
_FEATURES_AT_A_TIME = 1024

# The scale has changed once the deviation has been this much wider or narrower than before, for
# long enough to rule out a phase of an episode. A better policy often narrows a feature a little.
_WIDER, _NARROWER = 5.0, 100.0
_MIN_BATCHES, _MIN_EPISODES, _MAX_BATCHES = 16, 100, 1000


class Guard(nn.Module):
    """The base class of outlier filters. Their state is checkpointed but not sent to the actors."""

    events: Tensor
    """[2]: the numbers of outliers and of scale changes since the learner last read them."""

    def __init__(self, subject: str, **state: Tensor) -> None:
        """`subject` names the guarded values in warnings."""
        super().__init__()
        self.subject = subject
        self.saved_names = list(state)
        for name, tensor in {**state, "events": torch.zeros(2, dtype=torch.int64)}.items():
            self.register_buffer(name, tensor, persistent=False)


def guard_state(module: nn.Module, prefix: str) -> Tensors:
    """The state of all the guards in `module`, by name."""
    return {
        f"{prefix}{path}.{name}": guard.get_buffer(name)
        for path, guard in module.named_modules()
        if isinstance(guard, Guard)
        for name in guard.saved_names
    }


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
        """Like `moments.add`, but it computes in float64 and leaves `samples` unchanged.

        `ends` is true at each step that ended an episode. A caller that knows a `usual_range`
        counts the outliers itself, and no value within that range is one.
        """
        values = samples.reshape(len(samples), -1)
        count, mean, variance = _exact_moments(values, valid)
        old_mean, old_variance = moments.mean.view(-1), moments.variance.view(-1)
        is_wide = variance + (mean - old_mean).square() > _WIDER**2 * old_variance
        is_narrow = variance < old_variance / _NARROWER**2
        if known_false(is_wide | is_narrow | (self.batches > 0)):
            moments.merge(count, mean, variance)
            return

        least = self.plain_range if usual_range is None else self.plain_range + usual_range
        if not known_false(is_wide):
            at = is_wide.nonzero()[:, 0] if is_wide.is_cpu else slice(None)
            known = old_mean[at], old_variance[at], least[at]
            clean = partial(_without_outliers, valid[:, None])
            clean_mean, clean_variance, outliers, absurd = _by_features(
                clean, values[:, at], *known
            )
            has_any = (ranks.total(outliers) > 0) & is_wide[at]
            mean[at] = clean_mean.where(has_any, mean[at])
            variance[at] = clean_variance.where(has_any, variance[at])
            if usual_range is None:
                self.events[0] += ranks.total((absurd * has_any).sum())

        # A burst of outliers looks like a change of scale, so it is left out unless it lasts.
        distance = (variance + (mean - old_mean).square()).sqrt()
        scale = old_variance.sqrt().clamp(min=_MIN_SCALE)
        is_burst = (distance > (ABSURD_RATIO * scale).maximum(least)) & (moments.count * count > 0)
        if usual_range is None:
            self.events[0] += is_burst.sum()
        moments.merge(count, old_mean.where(is_burst, mean), old_variance.where(is_burst, variance))

        self.batches += count > 0
        self.episodes += ranks.total(ends.sum())
        _merge(self.mean, self.variance, (count > 0) / self.batches.clamp(min=1), mean, variance)
        self._follow_scale(old_mean, old_variance, distance, is_burst)

    def _follow_scale(
        self, running_mean: Tensor, running_variance: Tensor, distance: Tensor, is_burst: Tensor
    ) -> None:
        """Ends each feature's streak of batches on another scale, or restarts its moments from it.

        `distance` is the latest batch's root mean square distance from the running mean.
        """
        is_wide = distance > (_WIDER * running_variance.sqrt()).maximum(self.plain_range)
        # A variance this far below its mean is a constant's rounding error.
        varies = self.variance > 1e-24 * self.mean.square()
        is_narrow = self.variance < running_variance / _NARROWER**2
        differs = is_burst | (varies & (is_wide | is_narrow))
        has_lasted = (self.batches >= _MIN_BATCHES) & (is_burst | (self.episodes >= _MIN_EPISODES))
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
    count = valid.sum()
    weights = valid.to(values.dtype) / count.clamp(min=1)
    mean = weights @ values
    variance = weights @ values.sub_(mean).square_()
    if ranks.count() > 1:
        each = ranks.gathered(torch.stack([count.expand_as(mean), mean, variance]))
        counts, means, variances = each.unbind(1)
        count = counts[:, 0].sum().long()
        shares = counts / count.clamp(min=1)
        mean = (shares * means).sum(0)
        variance = (shares * (variances + (means - mean).square())).sum(0)
    is_finite = (mean + variance).isfinite().all()
    return count.where(is_finite, 0), mean.where(is_finite, 0), variance.where(is_finite, 0)


def _by_features(function: Callable[..., Sequence[Tensor]], *given: Tensor) -> Sequence[Tensor]:
    """Applies `function` to a few features at a time, which bounds its temporary arrays.

    The features are the last axis of its arguments, and the only axis of its results.
    """
    if given[0].shape[-1] <= _FEATURES_AT_A_TIME:
        return function(*given)
    blocks = zip(*(x.split(_FEATURES_AT_A_TIME, -1) for x in given), strict=True)
    return [torch.cat(parts) for parts in zip(*(function(*x) for x in blocks), strict=True)]


def _exact_moments(values: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `batch_moments`, but it computes in float64 and leaves `values` unchanged."""

    def moments(block: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count, mean, variance = batch_moments(block.to(torch.float64, copy=True), valid)
        return count.view(1), mean, variance

    counts, mean, variance = _by_features(moments, values)
    count = counts.amin() if len(counts) > 1 else counts[0]  # One bad block spoils the batch.
    return count, mean, variance


def _without_outliers(valid: Tensor, values: Tensor, *known: Tensor) -> tuple[Tensor, ...]:
    """Returns each feature's clean mean and variance, and its counts of the two `_outliers`."""
    values = values.double()
    outliers, absurd = _outliers(values, valid, *known)
    return *_masked_moments(values, valid & ~outliers), outliers.sum(0), absurd.sum(0)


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
) -> tuple[Tensor, Tensor]:
    """Marks values that are rare in their batch, and far from both the batch and earlier values.

    The bulk of the batch is found by sigma clipping, which works in a run's first batch too. The
    second result marks those of them that are absurdly far.
    """
    count = ranks.total(valid.sum())
    is_new = valid & ((values - old_mean).square() > OUTLIER_RATIO**2 * old_variance)
    bulk = valid & ~(is_new & (ranks.total(is_new.sum(0)) <= _MAX_OUTLIER_FRACTION * count))
    for _ in range(_TRIMMING_ROUNDS):
        mean, variance = _masked_moments(values, bulk)
        bulk = bulk & ((values - mean).square() <= _TRIMMING_DEVIATIONS**2 * variance)
    mean, variance = _masked_moments(values, bulk)

    # A feature that has been constant has no deviation to judge by, so only its size is left.
    variance = variance.maximum(old_variance)
    has_scale = variance > 1e-24 * mean.square()
    distances = (values - mean).abs()
    absurd = ABSURD_RATIO * variance.sqrt().where(has_scale, mean.abs().clamp(min=1))
    threshold = (OUTLIER_RATIO * variance.sqrt()).where(has_scale, absurd).maximum(least_range)
    far = valid & (distances > threshold)
    far &= ranks.total(far.sum(0)) <= _MAX_OUTLIER_FRACTION * count
    return far, far & (distances > absurd.clamp(min=ABSURD_RATIO * _MIN_SCALE))
