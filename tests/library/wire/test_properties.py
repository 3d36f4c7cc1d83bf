"""Properties of the codec, over generated arrays and spaces."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pronk.data.chunk import Column
from pronk.data.spaces import EnvSpaces
from pronk.v1 import spaces_pb2, tensor_pb2
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError, read_tensor, write_tensor

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=80)

DTYPES = st.sampled_from(["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
SHAPES = array_shapes(max_dims=3, max_side=4)


@st.composite
def tensors(draw):
    """Also of arrays that are not in row-major order."""
    dtype = np.dtype(draw(DTYPES))
    finite = (
        st.floats(width=min(32, 8 * dtype.itemsize), allow_nan=False, allow_infinity=False)
        if dtype.kind == "f"
        else None
    )
    array = draw(arrays(dtype, SHAPES, elements=finite))
    array, message = array.T if draw(st.booleans()) else array, tensor_pb2.Tensor()
    write_tensor(message, array, compress=draw(st.booleans()))
    return array, tensor_pb2.Tensor.FromString(message.SerializeToString())


@repeatable
@given(tensors())
def test_an_array_comes_back_bit_for_bit(pair):
    array, message = pair
    read = read_tensor(message, Column(array.shape, array.dtype), "field")
    assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())


@repeatable
@given(tensors(), st.integers(1, 8), st.booleans())
def test_a_body_that_is_longer_or_shorter_is_refused(pair, change, is_longer):
    array, message = pair
    body = getattr(message, kind := message.WhichOneof("body"))
    setattr(message, kind, body + bytes(change) if is_longer else body[:-change])
    with pytest.raises(MalformedError, match=r"^field: "):
        read_tensor(message, Column(array.shape, array.dtype), "field")


@repeatable
@given(tensors(), DTYPES, SHAPES)
def test_any_other_form_is_refused(pair, dtype, shape):
    array, message = pair
    if (shape, dtype) != (array.shape, array.dtype):
        with pytest.raises(MalformedError, match=r"^field: expected"):
            read_tensor(message, Column(shape, np.dtype(dtype)), "field")


LEAVES = st.one_of(
    st.builds(Discrete, st.integers(1, 99), start=st.integers(-9, 9)),
    st.builds(MultiBinary, st.integers(1, 5) | SHAPES),
    st.builds(MultiDiscrete, arrays(np.int64, SHAPES, elements=st.integers(1, 9))),
    st.builds(Box, st.sampled_from([-np.inf, -2.0]), st.sampled_from([np.inf, 3.0]), SHAPES),
    st.builds(Box, st.just(0), st.just(100), SHAPES, st.sampled_from([np.uint8, np.int64])),
)
KEYS = st.text(st.characters(codec="utf-8", exclude_characters="/"), min_size=1, max_size=3)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(Tuple, st.lists(inner, min_size=1, max_size=3))
        | st.builds(Dict, st.dictionaries(KEYS, inner, min_size=1, max_size=3))
    ),
    max_leaves=5,
)


@repeatable
@given(SPACES, SPACES)
def test_any_spaces_come_back_equal(observation, action):
    spaces = EnvSpaces(observation, action).parts()
    wire = encode_spaces(spaces).SerializeToString()
    assert decode_spaces(spaces_pb2.Spaces.FromString(wire)) == spaces
