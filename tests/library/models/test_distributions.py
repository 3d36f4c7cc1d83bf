import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from torch import distributions as reference
from torch.testing import assert_close

from pronk.data.spaces import EnvSpaces
from pronk.models.actions import ActionLayout
from pronk.models.distributions import Categorical, Gaussian


def layout_of(space, initial_log_std=0.0):
    return ActionLayout(EnvSpaces(Discrete(2), space).parts(), initial_log_std)


def sample(layout, parameters):
    return layout(parameters + layout.noise(parameters.shape[:-1], None)).mode()


def test_categorical_agrees_with_torch():
    logits = 3 * torch.randn(4, 5, 6)
    ours, theirs = Categorical(logits), reference.Categorical(logits=logits)
    actions = theirs.sample()
    assert_close(ours.log_prob(actions), theirs.log_prob(actions))
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.mode(), theirs.mode)


def test_categorical_samples_by_its_probabilities():
    probabilities = torch.tensor([0.6, 0.3, 0.09, 0.01])
    samples = sample(layout_of(Discrete(4)), (probabilities.log() + 7).expand(200_000, 4))["action"]
    assert_close(samples.bincount() / 200_000, probabilities, atol=0.004, rtol=0)


def test_gaussian_agrees_with_torch():
    mean, log_std = torch.randn(2, 4, 5, 3)
    ours = Gaussian(mean, log_std, torch.tensor([-torch.inf, 0.5]))
    theirs = reference.Normal(mean, log_std.exp())
    actions = theirs.sample()
    assert_close(ours.log_prob(actions), theirs.log_prob(actions))
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.mode(), mean)
    assert_close(ours.overshoot(), (mean - 0.5).relu() ** 2)


def test_gaussian_samples_have_its_mean_and_deviation():
    samples = sample(layout_of(Box(0, 1, ()), -1.0), torch.full((100_000, 1), 2.0))["action"]
    assert_close(samples.mean(), torch.tensor(2.0), atol=0.01, rtol=0)
    assert_close(samples.std().log(), torch.tensor(-1.0), atol=0.01, rtol=0)


def test_a_mixed_actions_log_probability_and_entropy_are_sums_over_its_elements():
    space = Dict(a=Box(0, 1, (2,)), b=MultiDiscrete([2, 4]), c=MultiBinary(1), d=Discrete(3))
    layout = layout_of(space, initial_log_std=-0.5)
    outputs = torch.randn(7, 5, 13)
    ours = layout(outputs)
    actions = sample(layout, outputs)
    b0, b1, d, a, c = outputs.split([2, 4, 3, 2, 2], -1)
    choices = (b0, actions["b"][..., 0]), (b1, actions["b"][..., 1]), (d, actions["d"])
    theirs = [
        (reference.Categorical(logits=x), y) for x, y in (*choices, (c, actions["c"][..., 0]))
    ]
    normal = reference.Independent(reference.Normal(a, torch.tensor(-0.5).exp()), 1)
    theirs.append((normal, actions["a"]))
    assert_close(ours.log_prob(actions), sum(part.log_prob(x) for part, x in theirs))
    assert_close(ours.entropy(), sum(part.entropy() for part, _ in theirs))


def test_the_unluckiest_draw_still_picks_the_only_legal_choice(monkeypatch):
    monkeypatch.setattr(torch, "rand", lambda *_, **__: torch.tensor([0.5, 0.0]))
    assert sample(layout_of(Discrete(2)), torch.tensor([-1e9, 0.0]))["action"] == 1
