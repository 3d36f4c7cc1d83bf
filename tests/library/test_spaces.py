import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from pronk.errors import InputError
from pronk.spaces import Spaces, action_decoder

HUGE = np.finfo(np.float32).max


@pytest.mark.parametrize(
    "space",
    [
        Box(-2, 2, (3,)),
        Box(0.1, 0.7, ()),
        Box(-np.inf, np.inf, (2, 2)),
        Box(0, np.inf, (2,)),
        Box(-HUGE, HUGE, (2,)),
        Box(-3, 9, (2,), np.int32),
        Box(np.array([0, -np.inf]), np.array([1, 5.0]), dtype=np.float64),
    ],
    ids=str,
)
def test_box_actions_are_finite_and_in_the_space(space):
    sampled = np.random.default_rng(0).normal(0, 3, (50, space.low.size)).astype(np.float32)
    actions = action_decoder(space)(sampled)
    assert np.abs(actions).max() < 100
    assert all(space.contains(actions[i, ...]) for i in range(50))


def test_minus_one_and_one_are_a_boxs_bounds():
    decoded = action_decoder(Box(10, 20, (1,)))(np.array([[-1.0], [0.0], [0.5], [4.0]]))
    assert decoded.ravel().tolist() == [10, 15, 17.5, 20]


def test_discrete_actions_count_from_the_start():
    assert action_decoder(Discrete(3, start=-1))(np.array([0, 2])).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("shape", "axis"), [((4, 84, 84), 0), ((64, 48, 3), 2), ((30, 30, 30), None), ((8, 8), None)]
)
def test_an_images_channels_are_its_short_outer_axis(shape, axis):
    assert Spaces(Box(0, 255, shape, np.uint8), Discrete(2)).channel_axis == axis


def test_other_spaces_are_refused_by_name():
    with pytest.raises(InputError, match="observation space is a Dict"):
        Spaces.checked(Dict(a=Discrete(2)), Discrete(2))
    with pytest.raises(InputError, match="action space is a MultiBinary"):
        Spaces.checked(Box(0, 1), MultiBinary(2))
