import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import EnvSpaces
from pronk.wire.spaces import decode_spaces, encode_spaces

UNIT = Box(0, 1, (2,))


class OwnBox(Box):
    pass


@pytest.mark.parametrize(
    "space",
    [
        OwnBox(-0.1, np.inf, (2, 3)),
        Box(-np.inf, np.inf, (), np.int64),
        Box(0, 2**63 - 7, (2,), np.int64),
        Box(0, 2**53 + 1, (2,), np.uint64),
        Box(0, 1, (2,), np.bool_),
        Box(-0.1, 0.3, (2,), np.float16),
        Dict([("b", Discrete(3, start=-1)), ("a", Tuple([MultiBinary(2), MultiBinary([2, 2])]))]),
        MultiDiscrete([[2, 3], [4, 5]], np.int8, start=[[1, 0], [0, 0]]),
    ],
)
def test_saved_spaces_equal_their_originals(space):
    original = EnvSpaces(space, space, info_mask=3)
    saved = decode_spaces(encode_spaces(original.parts())).env
    assert spaces_difference(saved, original) is None


@pytest.mark.parametrize(
    ("saved", "found", "message"),
    [
        (Discrete(2), Discrete(3), "space has 3 choices instead of 2"),
        (Discrete(2), Discrete(2, start=1), "starts at 1 instead of 0"),
        (MultiDiscrete([2, 3]), MultiDiscrete([2, 4]), "4 choices instead of 3 at index [1]"),
        (MultiDiscrete([2, 2]), MultiBinary(2), "is a MultiBinary instead of a MultiDiscrete"),
        (UNIT, Box(0, 1, (3,)), "has shape (3,) instead of (2,)"),
        (UNIT, Box(0, 1, (2,), np.uint8), "has dtype uint8 instead of float32"),
        (UNIT, Box(-0.1, 1, (2,)), "has the lower bound -0.1 instead of 0.0"),
        (Dict(a=UNIT), Dict(a=Box(0, np.inf, (2,))), "part 'a' of the"),
        (Dict(a=UNIT), Dict(b=UNIT), "parts ['b'] instead of a Dict with the parts ['a']"),
        (Tuple([UNIT]), Dict({"0": UNIT}), "instead of a Tuple"),
    ],
)
def test_a_difference_is_described(saved, found, message):
    assert message in spaces_difference(EnvSpaces(saved, UNIT), EnvSpaces(found, UNIT))
    assert "action space" in spaces_difference(EnvSpaces(UNIT, saved), EnvSpaces(UNIT, found))


def test_a_mask_in_info_is_part_of_the_spaces():
    masked, plain = (EnvSpaces(UNIT, Discrete(3), info_mask=size) for size in (3, 0))
    assert "no action_mask instead of an action_mask of 3" in spaces_difference(masked, plain)
