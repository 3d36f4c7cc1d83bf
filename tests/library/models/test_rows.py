import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from pronk.errors import InputError
from tests.library.models.test_layouts import exported_actions
from tests.support.pipeline import pipeline_on

TABLE = Box(-1, 1, (4, 3))
MODEL = {"encoder": "rows", "normalize_observations": True, "layer_norm": True}


def test_the_order_of_the_rows_matters_only_through_their_biases():
    network = pipeline_on(TABLE, Discrete(2), model=MODEL)[0].network
    tables = torch.randn(1, 9, 4, 3) + torch.arange(4.0).view(4, 1)
    network.inputs.observe({"observation": tables.repeat(2, 1, 1, 1)}, torch.ones(1, 9, dtype=bool))
    assert_close(network.inputs.parts[0].offset, tables.mean((0, 1, 2)))

    def values():
        return [network.value({"observation": x}, {}) for x in (tables[0], tables[0].flip(1))]

    assert_close(*values())
    torch.nn.init.normal_(network.trunk.encoder.branches[0].layers[0].row_biases)
    assert not torch.allclose(*values(), atol=1e-3)


def test_a_quantile_policy_on_rows_exports(tmp_path):
    algo = {"name": "dqn", "quantiles": 3, "replay_start_steps": 1, "minibatch_steps": 8}
    policy = (
        pipeline_on(TABLE, Discrete(5), model=MODEL, algo=algo)[0].train(2).saved_policy(tmp_path)
    )
    tables = [TABLE.sample() for _ in range(20)]
    wanted = [policy.predict(x, deterministic=True)[0] for x in tables]
    assert exported_actions(policy, tmp_path / "a.onnx", tables) == wanted


def test_the_rows_of_a_frame_stack_are_its_frames():
    connectors = {"observations": ["frame_stack"]}
    pipeline, _ = pipeline_on(Box(-1, 1, (3,)), Discrete(2), model=MODEL, connectors=connectors)
    assert pipeline.train(1).network.inputs.parts[0].offset.shape == (3,)


def test_anything_but_a_table_is_refused():
    with pytest.raises(InputError, match=r"needs a 2-D table, and observation has shape \(3,\)"):
        pipeline_on(Box(-1, 1, (3,)), Discrete(2), model=MODEL)
