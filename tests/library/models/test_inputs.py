import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from torch.testing import assert_close

from pronk.accel.layers import Chain, Tanh
from pronk.config.model import ModelConfig
from pronk.data.spaces import EnvSpaces
from pronk.models.branches import plain_stack
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.sizes import CONVOLUTIONS


class OnePart:
    def __init__(self, space, stacked=False, normalize=True, **settings):
        spaces = EnvSpaces(space, Discrete(2), stacked).parts()
        self.inputs = Inputs(ModelConfig(normalize_observations=normalize, **settings), spaces)

    def __call__(self, observations):
        return self.inputs({"observation": observations})["observation"]

    def observe(self, observations, valid):
        self.inputs.observe({"observation": torch.stack([observations] * 2)}, valid[None])


def test_statistics_are_those_of_all_the_valid_observations():
    inputs = OnePart(Box(-np.inf, np.inf, (3,)))
    observations = 1000 + torch.randn(200, 3) * torch.tensor([0.1, 1, 50])
    valid = torch.rand(200) < 0.7
    observations[~valid] = -1e6
    for rows in (slice(0, 1), slice(1, 60), slice(60, 200)):
        inputs.observe(observations[rows], valid[rows])
    real = observations[valid].double()
    expected = (real - real.mean(0)) / real.std(0, correction=0)
    assert_close(inputs(observations[valid]), expected.float(), atol=2e-3, rtol=0)


def test_a_constant_feature_stays_finite_and_an_outlier_is_clipped():
    inputs = OnePart(Box(-np.inf, np.inf, (2,)))
    inputs.observe(torch.full((10, 2), 7.0), torch.ones(10, dtype=torch.bool))
    given = torch.tensor([[7.0, 8.0]])
    assert inputs(given).tolist() == [[0, 5]]
    assert given.tolist() == [[7, 8]]


def test_each_frame_of_a_stack_counts_once_and_all_share_the_statistics():
    inputs = OnePart(Box(0, 255, (4, 5, 6), np.uint8), stacked=True)
    stacks = torch.randint(256, (50, 4, 5, 6), dtype=torch.uint8)
    inputs.observe(stacks, torch.ones(50, dtype=torch.bool))
    newest = stacks[:, -1].float()
    expected = (stacks - newest.mean(0)) / (newest.var(0, correction=0) + 25).sqrt()
    assert_close(inputs(stacks), expected)


def test_the_frame_limit_shrinks_blank_frames_and_leaves_the_others_alone():
    space, settings = Box(0, 255, (4, 24, 24), np.uint8), {"observation_clip": 15}
    plain, limited = (OnePart(space, True, frame_limit=x, **settings) for x in (None, 0.5))
    stacks = torch.full((24, 4, 24, 24), 90, dtype=torch.uint8)
    stacks[range(24), :, range(24), 3] = 200
    for inputs in (plain, limited):
        inputs.observe(stacks, torch.ones(24, dtype=torch.bool))
    stacks[0, :3] = 0
    before, after = (x(stacks).square().mean((2, 3)).sqrt() for x in (plain, limited))
    assert before[0, :3].min() > 14
    assert_close(after[0, :3], torch.full((3,), 0.5))
    assert torch.equal(limited(stacks)[:, 3], plain(stacks)[:, 3])
    assert torch.equal(limited(stacks)[1:], plain(stacks)[1:])


def test_without_standardizing_only_pixels_are_scaled():
    for shape, expected in (((3, 24, 24), 1), ((3,), 255)):
        inputs = OnePart(Box(0, 255, shape, np.uint8), normalize=False)
        assert (inputs(torch.full((1, *shape), 255, dtype=torch.uint8)) == expected).all()


def test_choices_become_one_hots_counted_from_their_start():
    inputs = OnePart(MultiDiscrete([[2], [3]], start=[[5], [-1]]), normalize=False)
    assert inputs(torch.tensor([[[6], [-1]]])).tolist() == [[0, 1, 1, 0, 0]]


def test_a_rare_choice_stands_out_once_one_hots_are_standardized():
    inputs = OnePart(Discrete(3))
    inputs.observe(torch.tensor([0] * 9 + [1]), torch.ones(10, dtype=torch.bool))
    assert_close(inputs(torch.tensor([1, 2])), torch.tensor([[-3, 3, 0], [-3, -1 / 3, 5]]))


def test_convolving_in_pieces_changes_no_feature_or_gradient():
    stack = plain_stack((4, 84, 84), CONVOLUTIONS["nature"], "relu")
    images, results = torch.rand(100, 4, 84, 84), []
    for forward in (stack, lambda given: Chain.forward(stack, given)):
        features = forward(images)
        results.append([features, *torch.autograd.grad(features.mean(), [*stack.parameters()])])
    assert "Cat" in type(results[0][0].grad_fn).__name__
    torch.testing.assert_close(*results)


def test_a_large_batchs_tanh_has_the_plain_ones_values_and_gradients():
    given = torch.linspace(-100, 100, 2**15).pow(3).div(1e4).requires_grad_()
    quick, plain = (
        (y, *torch.autograd.grad(y.sum(), given)) for y in (Tanh()(given), given.tanh())
    )
    assert "Sigmoid" in type(quick[0].grad_fn).__name__
    torch.testing.assert_close(quick, plain, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "features"),
    [
        ((42, 42, 3), 32 * 7 * 7),
        ((84, 84, 1), 32 * 7 * 7),
        ((210, 160, 3), 32 * 9 * 6),
        ((22, 22, 3), 32 * 7 * 7),
        ((32, 32, 3), 32 * 4 * 4),
        ((12, 12, 3), 12 * 12 * 3),
    ],
)
def test_the_compact_encoder_has_about_as_many_features_for_any_image(shape, features):
    spaces = EnvSpaces(Box(0, 255, shape, np.uint8), Discrete(2)).parts()
    model = ModelConfig(encoder="compact", layers=(), detect_layouts=False)
    assert Encoder(model, Inputs(model, spaces)).width == features
