import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import nn
from torch.testing import assert_close

from pronk.config.model import ModelConfig
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from pronk.models.actor_critic import ActorCritic
from pronk.models.value_scale import ValueScale
from tests.support.pipeline import pipeline_on


def pixels(shape):
    return Box(0, 255, shape, np.uint8)


def build(shape, **settings):
    space = shape if isinstance(shape, Dict) else pixels(shape)
    return ActorCritic(ModelConfig(**settings), EnvSpaces(space, Discrete(6)).parts())


@pytest.mark.parametrize(
    ("shape", "settings", "parameters"),
    [
        ((4, 84, 84), {}, 1_687_719),  # Mnih et al.'s, with a value output.
        ((4, 84, 84), {"encoder": "resnet"}, 1_091_031),
        ((4, 42, 42), {}, 1040 + 8224 + 9248 + 131_328 + 1799),
        ((22, 22, 3), {"convolutions": [[5, 3, 6]], "layers": [7]}, 140 + 567 + 56),
        ((3,), {}, 256 + 4160 + 455),
        ((), {"layers": [], "policy_layers": [2], "value_layers": [3]}, 4 + 18 + 6 + 4),
    ],
)
def test_networks_have_the_layers_that_were_asked_for(shape, settings, parameters):
    pipeline, _ = pipeline_on(pixels(shape), Discrete(6), model=settings)
    assert sum(p.numel() for p in pipeline.network.parameters()) == parameters
    unroll = pipeline.network.unroll(pipeline.next_batch())
    assert (
        unroll.values.shape == unroll.next_values.shape == unroll.policy.entropy().shape == (6, 3)
    )
    assert_close(unroll.next_values[0], unroll.values[1])


def test_each_part_gets_an_encoder_that_suits_it_or_the_one_named_for_it():
    space = Dict(big=pixels((64, 64, 3)), little=pixels((30, 30)), joints=Box(0, 1, (7,)))

    def weights(**settings):
        modules = build(space, **settings).trunk.modules()
        return [tuple(m.weight.shape[:2]) for m in modules if isinstance(m, nn.Linear | nn.Conv2d)]

    nature, small = [(32, 3), (64, 32), (64, 64)], [(16, 1), (32, 16), (32, 32)]
    assert weights() == [*nature, *small, (512, 1024 + 7 + 128)]
    parts = {"big": {"convolutions": [[2, 32, 32]]}, "joints": {"layers": [5]}}
    assert weights(parts=parts, layers=[9]) == [*small, (2, 3), (5, 7), (9, 128 + 8 + 5)]
    with pytest.raises(InputError, match="no part 'joint'; did you mean 'joints'"):
        weights(parts={"joint": {}})


@pytest.mark.parametrize("shared", [True, False])
def test_the_values_loss_reaches_the_policys_trunk_only_if_that_is_shared(shared):
    pipeline, _ = pipeline_on(Discrete(3), Discrete(2), model={"core": "gru", "shared": shared})
    pipeline.network.unroll(pipeline.next_batch()).values.sum().backward()
    assert {p.grad is not None for p in pipeline.network.trunk.parameters()} == {shared}


def test_the_activation_is_used_throughout():
    kinds = {type(m) for m in build((4, 42, 42), encoder="resnet", activation="elu").modules()}
    assert nn.ELU in kinds
    assert nn.ReLU not in kinds


def test_channels_may_come_first_or_last():
    first, last = build((3, 40, 30)), build((40, 30, 3))
    last.load_state_dict(first.state_dict())
    images = torch.randint(256, (2, 3, 40, 30), dtype=torch.uint8)
    assert_close(
        first.policy({"observation": images}, {}),
        last.policy({"observation": images.movedim(1, 3).contiguous()}, {}),
    )


def test_muon_gets_hidden_weights_and_no_output_layer():
    hidden = build((3,), layers=[4], policy_layers=[4]).hidden_weights()
    assert hidden == ["trunk.encoder.layers.0.weight", "policy_head.0.weight"]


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
