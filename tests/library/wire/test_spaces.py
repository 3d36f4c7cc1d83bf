import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pronk.data.spaces import EnvSpaces
from pronk.v1 import spaces_pb2
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError


@pytest.mark.parametrize(
    "box",
    [
        Box(0, 255, (4, 84, 84), np.uint8),
        Box(np.float32([-1, -np.inf]), np.float32([0.1, 3])),
        Box(-np.inf, np.inf, (), np.float64),
        Box(0, np.inf, (2,), np.int32),
        Box(-np.inf, np.inf, (2,), np.int64),
        Box(0, 1, (3,), np.bool_),
    ],
    ids=str,
)
def test_spaces_survive_the_wire(box):
    for spaces in (EnvSpaces(box, Discrete(3, start=-1)).parts(), EnvSpaces(box, box).parts()):
        message = encode_spaces(spaces)
        assert decode_spaces(message) == spaces
        assert encode_spaces(decode_spaces(message)) == message
        assert message.ByteSize() < 300


def test_empty_spaces_are_refused():
    with pytest.raises(MalformedError, match=r"^spaces"):
        decode_spaces(spaces_pb2.Spaces())
