import pytest
import torch
from gymnasium.spaces import Box

from pronk.config.connectors import ConnectorsConfig
from pronk.connectors.acting import ActionPipeline
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError


@pytest.mark.parametrize(
    ("connectors", "expected"),
    [
        (["scale_actions", "clip_actions"], [10, 15, 17.5, 20]),
        (["clip_actions", "scale_actions"], [10, 15, 17.5, 20]),
        (["scale_actions"], [10, 15, 17.5, 70]),
        (["clip_actions"], [10, 10, 10, 11]),
        ([], [-1, 0, 0.5, 11]),
    ],
)
def test_the_pipeline_runs_in_its_order_with_each_ones_own_bounds(connectors, expected):
    spaces = EnvSpaces(Box(0, 1), Box(10, 20, ())).parts()
    pipeline = ActionPipeline(ConnectorsConfig(actions=connectors), spaces)
    assert pipeline({"action": torch.tensor([-1, 0, 0.5, 11])})["action"].tolist() == expected


class DoubleInPlace:
    def __init__(self, spaces, rows=None):
        self.rows = slice(rows)

    def __call__(self, actions):
        return {"action": actions["action"].mul_(2).numpy()[self.rows]}


def test_a_users_connector_cannot_change_what_was_sampled_or_give_another_shape():
    def run(**settings):
        connector = {"name": "tests.library.connectors.test_actions:DoubleInPlace", **settings}
        spaces = EnvSpaces(Box(0, 1), Box(0, 9, ())).parts()
        return ActionPipeline(ConnectorsConfig(actions=[connector]), spaces)({"action": sampled})

    sampled = torch.ones(2)
    assert (run()["action"].tolist(), sampled.tolist()) == ([2, 2], [1, 1])
    with pytest.raises(InputError, match=r"action has shape \[1\], and should be .* \[2\]"):
        run(rows=1)
