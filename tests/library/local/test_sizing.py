import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pronk.data.spaces import EnvSpaces
from pronk.local.sizing import fit_to_cpus
from tests.support.pipeline import make_config

VECTORS = EnvSpaces(Box(0, 1, (4,)), Discrete(2)).parts()
IMAGES = EnvSpaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(2)).parts()


@pytest.mark.parametrize(
    ("spaces", "cpus", "settings", "expected"),
    [
        (IMAGES, 1, {}, (1, 1, 1)),
        (IMAGES, 2, {}, (2, 1, 1)),
        (IMAGES, 8, {}, (5, 1, 4)),
        (IMAGES, 64, {}, (5, 6, 32)),  # The default algo.max_lag keeps five actors busy.
        (IMAGES, 8, {"algo": {"name": "ppo", "minibatch_steps": 8}}, (1, 8, 8)),  # In turns.
        (VECTORS, 64, {"algo": {"max_lag": 100}}, (64, 1, 1)),
        (IMAGES, 8, {"actors": {"count": 3}, "learner": {"threads": 2}}, (3, 2, 2)),
    ],
)
def test_actors_and_threads_fit_the_cpus_and_the_lag(spaces, cpus, settings, expected):
    assert fit_to_cpus(make_config(**settings), spaces, cpus) == expected
