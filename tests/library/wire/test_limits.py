import pytest
from gymnasium.spaces import Discrete

from pronk.data.spaces import EnvSpaces
from pronk.v1 import spaces_pb2 as pb
from pronk.v1.tensor_pb2 import ELEMENT_TYPE_FLOAT64, ELEMENT_TYPE_INT64
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError

LARGE = pb.Space(box=pb.Box(dtype=ELEMENT_TYPE_FLOAT64, shape=[2**26], low=[0], high=[1]))


def nested(depth):
    if not depth:
        return pb.Space(multi_binary=pb.MultiBinary(shape=[1]))
    return pb.Space(tuple=pb.Tuple(spaces=[nested(depth - 1)]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pb.Spaces(info_mask=2**31), "action_mask has more than"),
        (pb.Spaces(action={"discrete": {"count": 2**31, "dtype": ELEMENT_TYPE_INT64}}), "choices"),
        (pb.Spaces(observation={"tuple": {"spaces": [LARGE] * 500}}), "at most 67,108,864"),
        (pb.Spaces(observation=nested(17)), "more than 16 deep"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_spaces_beyond_the_limits_are_refused_before_they_take_memory(change, message):
    spaces = encode_spaces(EnvSpaces(Discrete(2), Discrete(2)).parts())
    spaces.MergeFrom(change)
    with pytest.raises(MalformedError, match=f"^spaces: .*{message}"):
        decode_spaces(spaces)
