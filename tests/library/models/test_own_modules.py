"""Users' own encoders and cores."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn
from torch.testing import assert_close

from pronk.errors import InputError
from tests.support.pipeline import pipeline_on

HERE = "tests.library.models.test_own_modules"


class Backbone(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.frozen = nn.BatchNorm2d(3).eval().requires_grad_(False)
        self.convolution, self.unused = nn.Conv2d(3, 4, 3), nn.Linear(1, 1)

    def forward(self, inputs):
        features = self.convolution(self.frozen(inputs["observation"]))
        return features.view(len(features), -1)


class Forgetless(nn.Module):
    def __init__(self, inputs, claims=4):
        super().__init__()
        self.width, self.state_shapes, self.rnn = 4, {"hidden": (claims,)}, nn.GRU(inputs, 4)

    def forward(self, inputs, starts, state):
        outputs, hidden = self.rnn(inputs, state["hidden"][None, :, :4].contiguous())
        return outputs, {"hidden": hidden[0]}


def test_an_encoder_may_use_view_and_have_frozen_and_unused_layers():
    image = Box(0, 255, (6, 6, 3), np.uint8)
    pipeline, _ = pipeline_on(image, Discrete(2), model={"encoder": f"{HERE}:Backbone"})
    before, after = pipeline.trainer.weights(), pipeline.train(2).trainer.weights()
    changed = {name.split(".")[-2] for name in after if not torch.equal(before[name], after[name])}
    assert changed == {"convolution", "output"}


def test_a_core_may_keep_its_input_although_the_environment_reuses_that_buffer(monkeypatch):
    monkeypatch.syspath_prepend("examples/own-network")
    model = {"core": "networks:Differences", "layers": []}
    pipeline, _ = pipeline_on(Box(0, 1, (3,)), Discrete(2), model=model)
    for batch in (pipeline.next_batch(), pipeline.next_batch()):
        assert_close(pipeline.network.unroll(batch).policy.log_prob(batch.actions), batch.log_probs)


@pytest.mark.parametrize(("claims", "message"), [(4, "honour `starts`"), (5, "`state_shapes`")])
def test_a_core_that_breaks_its_contract_is_refused(claims, message):
    core = {"name": f"{HERE}:Forgetless", "claims": claims}
    with pytest.raises(InputError, match=message):
        pipeline_on(Discrete(2), Discrete(2), model={"core": core})


class Normed(nn.Linear):
    """Its weight is made by a hook, and another hook changes its output."""

    def __init__(self, shapes):
        super().__init__(shapes["observation"][0], 4)
        nn.utils.spectral_norm(self)
        self.register_forward_hook(lambda module, inputs, output: output.abs())

    def forward(self, inputs):
        return super().forward(inputs["observation"])


def test_an_encoders_hooks_run_in_the_actor_and_the_learner():
    pipeline, _ = pipeline_on(Box(0, 1, (3,)), Discrete(2), model={"encoder": f"{HERE}:Normed"})
    before, after = pipeline.trainer.weights(), pipeline.train(2).trainer.weights()
    (name,) = (name for name in after if name.endswith("weight_orig"))
    assert not torch.equal(before[name], after[name])
    assert pipeline.network.trunk.encoder({"observation": torch.randn(50, 3)}).min() >= 0


def test_a_hook_on_a_built_in_layer_runs():
    network = pipeline_on(Box(0, 1, (3,)), Discrete(2))[0].network
    network.policy_head.output.register_forward_hook(lambda module, inputs, output: output * 0 + 7)
    assert network.policy({"observation": torch.rand(1, 3)}, {})[0].tolist() == [[7, 7]]
