import pytest
import torch
from torch.testing import assert_close

from pronk.accel import changed_patches
from pronk.accel import layers as fast_layers
from pronk.accel.changed_patches import consecutive_steps, convolve_changes
from pronk.models.branches import plain_stack
from pronk.models.sizes import CONVOLUTIONS
from tests.support.pipeline import Pipeline, make_config

STEPS, ENVS = 12, 3


@pytest.fixture
def taken(monkeypatch):
    """Whether each pass through a stack convolved only the changes."""
    found = []

    def noting(*arguments):
        found.append((features := convolve_changes(*arguments)) is not None)
        return features

    monkeypatch.setattr(fast_layers, "convolve_changes", noting)
    monkeypatch.setattr(changed_patches, "_MIN_FLOATS", 0)
    return found


def with_moving_dot(shape):
    """Each environment has its own background, and one channel of one pixel changes at a time."""
    images = torch.rand(ENVS, *shape).repeat(STEPS, 1, 1, 1, 1)
    for image in (*images[2], *images[5], *images[6]):
        image.view(-1)[torch.randint(image.numel(), (1,))] = 2
    images[4, 0, -1, -1, -1], images[7, 1, 0, 0, 0] = 3, 3
    return images.flatten(0, 1)


def features_and_gradients(stack, images):
    features = stack(images)
    weights = torch.linspace(-1, 1, features.numel()).view_as(features).sin()
    return features, torch.autograd.grad(features, [*stack.parameters()], weights)


@pytest.mark.parametrize(
    ("shape", "layers", "activation"),
    [
        ((4, 84, 84), CONVOLUTIONS["nature"], "relu"),
        ((3, 31, 45), [(32, 5, 3), (24, 2, 1)], "relu"),
        ((1, 26, 24), [(40, 2, 4), (30, 1, 1)], "elu"),
    ],
)
def test_features_and_gradients_are_those_of_plain_convolutions(
    shape, layers, activation, taken, monkeypatch
):
    """It uses float64, in which the order of the sums makes no visible difference."""
    stack, images = plain_stack(shape, layers, activation).double(), with_moving_dot(shape).double()
    wanted = features_and_gradients(stack, images)
    monkeypatch.setattr(changed_patches, "_are_suitable", lambda images: True)
    with consecutive_steps(ENVS):
        assert_close(features_and_gradients(stack, images), wanted)
    assert taken == [False, True]


@pytest.mark.parametrize("moving", [slice(None), slice(-2 * ENVS)])
def test_images_that_change_everywhere_get_plain_convolutions(moving, taken):
    images = torch.zeros(STEPS * ENVS, 1, 24, 24)
    images[moving].uniform_()
    with consecutive_steps(ENVS):
        plain_stack((1, 24, 24), [(64, 4, 2)], "relu")(images)
    assert taken == [False]


@pytest.mark.usefixtures("taken")
def test_a_hook_on_a_convolution_runs():
    stack = plain_stack((4, 84, 84), CONVOLUTIONS["nature"], "relu")
    stack[-3].register_forward_hook(lambda module, inputs, output: output * 0 + 7)
    with consecutive_steps(ENVS):
        assert stack(with_moving_dot((4, 84, 84))).unique().tolist() == [7]


def test_an_unroll_of_a_game_gives_the_actors_probabilities(taken):
    pipeline = Pipeline(make_config("ALE/Pong-v5", steps=16, envs=2)).train(2)
    batch = pipeline.next_batch()
    log_probs = pipeline.network.unroll(batch).policy.log_prob(batch.actions)
    assert taken[-1]
    assert_close(log_probs, batch.log_probs)
