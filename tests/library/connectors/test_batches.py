import numpy as np
import pytest
from gymnasium.spaces import Discrete
from torch.testing import assert_close

from pronk.connectors.batches import BatchPipeline
from pronk.errors import InputError
from tests.support.pipeline import Pipeline, make_config, pipeline_on, toy


def test_rewards_are_scaled_by_the_deviation_of_returns_that_run_across_chunks_then_clipped():
    batch_connectors = ["scale_rewards", {"name": "clip_rewards", "limit": 0.5}]
    settings = {"connectors": {"batch": batch_connectors}, "algo": {"gamma": 0.9}}
    pipeline, _ = pipeline_on(Discrete(2), Discrete(2), **settings)
    connectors = BatchPipeline(pipeline.config, pipeline.spaces)
    running, returns = np.zeros(3), []
    for _ in range(8):
        batch = pipeline.next_batch()
        for t, n in batch.valid.nonzero().tolist():
            returns.append(0.9 * running[n] + batch.rewards[t, n].item())
            running[n] = 0 if batch.terminated[t, n] or batch.truncated[t, n] else returns[-1]
        expected = (batch.rewards / np.std(returns)).clamp(-0.5, 0.5)
        assert_close(connectors(batch).rewards, expected)


def test_a_loaded_policys_values_are_in_the_rewards_own_units(tmp_path):
    algo, connectors = {"gamma": 0.9, "lr": 1e-2}, {"batch": ["scale_rewards"]}
    pipeline = Pipeline(make_config(toy("Constant"), 8, 16, algo=algo, connectors=connectors))
    policy = pipeline.train(250).saved_policy(tmp_path)
    assert pipeline.network.reward_unit.item() == pytest.approx(1.094, abs=0.01)
    assert policy.value([1.0]) == pytest.approx(10, abs=0.3)


def test_scaling_after_clipping_is_refused():
    with pytest.raises(InputError, match=r"should come first in connectors\.batch"):
        make_config(connectors={"batch": ["clip_rewards", "scale_rewards"]})
