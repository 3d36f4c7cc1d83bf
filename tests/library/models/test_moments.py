"""Running statistics ignore rare outliers, follow real changes, and are otherwise exact."""

import pytest
import torch
from torch.testing import assert_close

from pronk.models.moments import MomentsGuard, RunningMoments

ROWS = 256
ALL = torch.ones(ROWS, dtype=torch.bool)


def observed(batches, ends=ALL, **guard_options):
    moments, guard = RunningMoments((2,)), MomentsGuard("readings", 2, **guard_options)
    for batch in batches:
        guard.add(moments, batch, ALL, ends)
    return moments, guard.events.tolist()


def noise(batches):
    return torch.randn(batches, ROWS, 2, dtype=torch.float64)


@pytest.mark.parametrize("batch", [0, 1, 29])
@pytest.mark.parametrize("values", [[1e7], [-3e38, 1e7, 1e3], [1e7] * 16])
def test_outliers_are_left_out_and_counted_at_any_point(batch, values):
    batches = 5 + noise(30)
    batches[batch, : len(values), 0] = torch.tensor(values)
    moments, events = observed(batches)
    assert_close(moments.mean, torch.full((2,), 5.0).double(), atol=0.05, rtol=0)
    assert_close(moments.variance, torch.ones(2).double(), atol=0.07, rtol=0)
    assert events == [sum(abs(x) > 1e4 for x in values), 0]


@pytest.mark.parametrize(("factor", "offset"), [(1e3, 0), (1e-3, 0), (1, 1e6), (1e9, 0)])
def test_a_lasting_change_is_followed_in_its_own_feature(factor, offset):
    batches = noise(560)
    batches[530:, :, 0] = batches[530:, :, 0] * factor + offset
    moments, events = observed(batches)
    assert moments.variance.sqrt().tolist() == pytest.approx([factor, 1], rel=0.05)
    assert moments.mean[0].item() == pytest.approx(offset, abs=0.1 * factor)
    assert events == [16 * (factor + offset > 1e4), 1]


@pytest.mark.parametrize(("burst", "factor", "ends"), [(slice(5, 8), 1e7, ~ALL), (5, 3e3, ALL)])
def test_whole_batches_of_nonsense_are_left_out_or_forgotten(burst, factor, ends):
    batches = noise(30)
    batches[burst] *= factor
    assert observed(batches, ends)[0].variance.tolist() == pytest.approx([1, 1], rel=0.1)


def test_an_outlier_in_a_feature_that_has_been_constant_is_left_out():
    batches = noise(20)
    batches[:10] = 0
    batches[3, 0, 0] = 1e7
    moments, events = observed(batches, ends=~ALL)
    assert (moments.variance.tolist(), events) == (pytest.approx([0.5, 0.5], rel=0.1), [1, 0])


def test_a_quiet_phase_of_long_episodes_is_no_change_of_scale():
    batches = noise(200)
    batches[10:] *= 1e-4
    moments, events = observed(batches, ends=~ALL)
    assert_close(moments.variance, batches.flatten(0, 1).var(0, correction=0))
    assert events == [0, 0]


def test_a_rare_flag_and_a_heavy_tail_keep_their_exact_moments():
    batches = noise(200).exp()
    batches[..., 0] = 0
    batches[[0, 199], 0, 0] = 1
    moments, events = observed(batches, plain_range=torch.tensor([1, 0]))
    assert_close(moments.variance, batches.flatten(0, 1).var(0, correction=0))
    assert events == [0, 0]


def test_thousands_of_features_get_the_moments_that_each_would_get_alone():
    batches = torch.randn(4, ROWS, 2500)
    batches[2, :3, -1] = 1e7
    moments, guard = RunningMoments((2500,)), MomentsGuard("readings", 2500)
    for batch in batches:
        guard.add(moments, batch, ALL, ALL)
    alone, events = observed(batches[..., [0, -1]].double())
    assert_close(moments.mean[[0, -1]], alone.mean)
    assert_close(moments.variance[[0, -1]], alone.variance)
    assert guard.events.tolist() == events == [3, 0]
