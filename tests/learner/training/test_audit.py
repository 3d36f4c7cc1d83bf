"""The learner and the actors play one policy, or the learner notices."""

from collections import Counter

import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

import pronk
from pronk.errors import InputError
from pronk_learner.training.audit import Auditor
from pronk_learner.training.prefetcher import Shard
from tests.support.pipeline import Pipeline, make_config, pipeline_on

HERE = "tests.learner.training.test_audit:"


class Regularised(nn.Sequential):
    def __init__(self, shapes):
        linear = nn.Linear(shapes["observation"][0], 8)
        super().__init__(linear, nn.BatchNorm1d(8), nn.Dropout(0.5))

    def forward(self, inputs):
        return super().forward(inputs["observation"])


class AlwaysRandom(nn.Linear):
    def __init__(self, shapes):
        super().__init__(shapes["observation"][0], 8)

    def forward(self, inputs):
        return super().forward(inputs["observation"]) + 300 * torch.randn(8)


def sharpened(pipeline):
    with torch.no_grad():
        pipeline.trainer.algorithm.network.policy_head.output.weight *= 100
    return pipeline.train(1)


def audit(pipeline, batches, use_float32, error=0.0):
    """Trains at a lag of 0, on log-probabilities that are wrong by `error`."""
    trainer = pipeline.trainer
    auditor = Auditor(pipeline.config, trainer, use_float32)
    for number in range(batches):
        batch = pipeline.next_batch()
        batch = batch._replace(log_probs=batch.log_probs + error)
        auditor.check(batch, Shard(number, 0, 0, [], Counter(), versions=[number] * batch.envs))
        trainer.train(batch, number, 0)
        auditor.note_published(number + 1)
        pipeline.network.load_state_dict(trainer.weights())


def test_dropout_and_batch_normalisation_leave_the_policies_equal_and_statistics_are_kept():
    pipeline, _ = pipeline_on(Box(5, 9, (3,)), Discrete(3), model={"encoder": HERE + "Regularised"})
    trainer = sharpened(pipeline).train(3).trainer
    assert trainer.divergence(pipeline.next_batch(), trainer.weights()) < 1e-8
    (mean,) = (x for name, x in trainer.weights().items() if name.endswith("running_mean"))
    assert mean.abs().max() > 0.1


def test_an_audit_uses_the_weights_that_played_and_leaves_the_present_ones():
    pipeline = sharpened(Pipeline(make_config(algo={"lr": 0.05})))
    old, batch = pipeline.trainer.weights(), pipeline.next_batch()
    new = pipeline.train(3).trainer.weights()
    assert pipeline.trainer.divergence(batch, old) < 1e-8 < pipeline.trainer.divergence(batch, new)
    torch.testing.assert_close(pipeline.trainer.weights(), new, rtol=0, atol=0)


@pytest.mark.parametrize(("error", "fallbacks"), [(0.02, 0), (0.2, 1)])
def test_a_small_mismatch_ends_the_rounding_once(error, fallbacks):
    calls = []
    audit(Pipeline(make_config()), 40, lambda: calls.append(1) or True, error)
    assert len(calls) == fallbacks


def test_a_mismatch_that_rounding_does_not_explain_ends_the_run():
    pipeline, _ = pipeline_on(
        Box(0, 1, (3,)), Discrete(3), model={"encoder": HERE + "AlwaysRandom"}
    )
    with pytest.raises(InputError, match="different probabilities"):
        audit(pipeline, 40, lambda: False)


@pytest.mark.slow
def test_actors_whose_rounding_changes_the_policy_go_on_in_float32(tmp_path, capfd):
    """The deviation is far below the error of bfloat16."""
    settings = {
        "env.id": "Pendulum-v1",
        "model": {"initial_log_std": -12, "layers": [256, 256]},
        "actors": {"count": 1, "precision": "bfloat16"},
        "learner.publish_precision": "rounded",
        "algo.lr": 1e-9,
        "stop": {"steps": 40_000, "return_mean": None},
    }
    assert pronk.train("cartpole", settings, tmp_path).stopped_by == "steps"
    assert capfd.readouterr().err.count("now act in float32") == 1
