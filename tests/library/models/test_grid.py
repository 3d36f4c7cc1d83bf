import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from pronk.errors import InputError
from pronk.models.branches import Grid
from pronk.models.sizes import PATTERNS
from tests.library.models.test_layouts import exported_actions
from tests.support.pipeline import graph_player, pipeline_on

MODEL = {"encoder": "grid", "normalize_observations": True}


def test_a_pattern_is_found_anywhere_and_the_cells_say_where():
    grids = torch.zeros(3, 2, 12, 14)
    for grid, (row, column, gap) in zip(grids, [(4, 4, 1), (7, 8, 1), (4, 4, -1)], strict=True):
        grid[0, row, column] = grid[1, row, column + gap] = 1
    here, there, mirrored = Grid(2, 12, 14)(grids)
    assert_close(here[:PATTERNS], there[:PATTERNS])
    assert not torch.allclose(here[:PATTERNS], mirrored[:PATTERNS])
    assert not torch.allclose(here[PATTERNS:], there[PATTERNS:])


@pytest.mark.parametrize("grid", [Box(0, 1, (10, 10, 4), bool), Box(0, 5, (9, 12), np.uint8)])
def test_flags_and_codes_train_act_as_graphs_and_export(grid, tmp_path):
    pipeline = pipeline_on(grid, Discrete(5), model=MODEL)[0].train(2)
    graph_player(pipeline.config, pipeline.envs.spaces, pipeline.network, 3, 6)
    policy = pipeline.saved_policy(tmp_path)
    grids = [grid.sample() for _ in range(20)]
    wanted = [policy.predict(x, deterministic=True)[0] for x in grids]
    assert exported_actions(policy, tmp_path / "a.onnx", grids) == wanted


def test_anything_but_a_grid_is_refused():
    with pytest.raises(InputError, match="the grid encoder needs images"):
        pipeline_on(Box(-1, 1, (3,)), Discrete(2), model=MODEL)
