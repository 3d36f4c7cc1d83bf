import torch
from torch import distributions as reference
from torch.testing import assert_close

from pronk.distributions import Categorical, Gaussian


def test_categorical_agrees_with_torch():
    logits = 3 * torch.randn(4, 5, 6)
    ours, theirs = Categorical(logits), reference.Categorical(logits=logits)
    actions = ours.sample()
    assert_close(ours.log_prob(actions), theirs.log_prob(actions))
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.mode(), theirs.mode)


def test_categorical_samples_by_its_probabilities():
    probabilities = torch.tensor([0.6, 0.3, 0.09, 0.01])
    samples = Categorical((probabilities.log() + 7).expand(200_000, 4)).sample()
    assert_close(samples.bincount() / 200_000, probabilities, atol=0.004, rtol=0)


def test_gaussian_agrees_with_torch():
    mean, log_std = torch.randn(2, 4, 5, 3)
    ours = Gaussian(torch.cat([mean, log_std], -1))
    theirs = reference.Independent(reference.Normal(mean, log_std.exp()), 1)
    actions = ours.sample()
    assert_close(ours.log_prob(actions), theirs.log_prob(actions))
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.mode(), mean)


def test_gaussian_samples_have_its_mean_and_deviation():
    samples = Gaussian(torch.tensor([2.0, -1.0]).expand(100_000, 2)).sample()
    assert_close(samples.mean(), torch.tensor(2.0), atol=0.01, rtol=0)
    assert_close(samples.std().log(), torch.tensor(-1.0), atol=0.01, rtol=0)
