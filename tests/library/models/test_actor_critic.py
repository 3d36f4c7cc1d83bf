import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn
from torch.testing import assert_close

from pronk.config.model import ModelConfig
from pronk.errors import InputError
from pronk.models.actor_critic import ActorCritic
from pronk.models.value_scale import ValueScale
from pronk.spaces import Spaces


def build(shape, dtype=np.uint8, **settings):
    return ActorCritic(ModelConfig(**settings), Spaces(Box(0, 255, shape, dtype), Discrete(6)))


@pytest.mark.parametrize(
    ("shape", "settings", "parameters"),
    [
        ((4, 84, 84), {}, 1_687_719),  # Mnih et al.'s, with a value output.
        ((4, 84, 84), {"encoder": "resnet"}, 1_091_031),
        ((4, 42, 42), {}, 1040 + 8224 + 9248 + 131_328 + 1799),
        ((9, 9, 3), {"convolutions": [[5, 3, 2]], "layers": [7]}, 140 + 567 + 56),
        ((3,), {}, 256 + 4160 + 455),
        ((), {"layers": [], "policy_layers": [2], "value_layers": [3]}, 4 + 18 + 6 + 4),
    ],
)
def test_networks_have_the_layers_that_were_asked_for(shape, settings, parameters):
    network = build(shape, **settings)
    assert sum(p.numel() for p in network.parameters()) == parameters
    unroll = network.unroll(torch.randint(256, (3, 2, *shape), dtype=torch.uint8))
    assert unroll.values.shape == unroll.next_values.shape == unroll.policy.mode().shape == (2, 2)
    assert_close(unroll.next_values[0], unroll.values[1])


def test_the_activation_is_used_throughout():
    kinds = {type(m) for m in build((4, 42, 42), encoder="resnet", activation="elu").modules()}
    assert nn.ELU in kinds
    assert nn.ReLU not in kinds


def test_channels_may_come_first_or_last():
    first, last = build((3, 40, 30)), build((40, 30, 3))
    last.load_state_dict(first.state_dict())
    images = torch.randint(256, (2, 3, 40, 30), dtype=torch.uint8)
    assert_close(first.policy(images), last.policy(images.movedim(1, 3).contiguous()))


def test_muon_gets_hidden_weights_and_no_output_layer():
    hidden = build((3,), layers=[4], policy_layers=[4]).hidden_weights()
    assert hidden == ["encoder.1.weight", "policy_head.0.weight"]


@pytest.mark.parametrize(
    ("shape", "message"), [((4, 20, 20), "20x20 are too small"), ((5,), "needs images")]
)
def test_an_encoder_that_does_not_fit_is_refused(shape, message):
    with pytest.raises(InputError, match=message):
        build(shape, encoder="nature")


def test_the_value_scale_follows_its_targets_and_changes_no_value():
    scale, layer, features = ValueScale(), nn.Linear(3, 1), torch.randn(5, 3)
    before = scale(layer(features))
    targets = 300 + 40 * torch.randn(20, 64) + 10 * torch.randn(20, 1)
    for batch in targets:
        scale.follow(batch.mean(), batch.var(correction=0), layer)
    assert_close(scale(layer(features)), before, atol=1e-3, rtol=0)
    assert_close(scale.mean, targets.mean())
    assert_close(scale.deviation, targets.std(correction=0))
