import numpy as np
import pytest
import safetensors.numpy
import zstandard

from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2 import Difference, Increments
from pronk.wire.differences import Grid, HeldWeights, encode_increments, round_to_grid
from pronk.wire.tensors import MalformedError
from pronk.wire.versions import split_blob


def version(batches):
    return Version(run="a", incarnation=1, batches=batches)


def holding(**arrays):
    held = HeldWeights()
    held.update(split_blob(version(0), safetensors.numpy.save(arrays)))
    return held


def difference(replaced=None, **increments):
    body = Difference(replaced=safetensors.numpy.save(replaced or {}), increments=increments)
    return split_blob(version(1), body.SerializeToString(), version(0))


def grid(counts, step=0.5):
    return Grid(np.array(counts, np.float32), step)


def test_a_matrix_is_rounded_to_a_power_of_two_that_follows_its_scale_slowly():
    matrix = np.array([[1.0, -1.005], [0.997, 0.99]], np.float32)
    first = round_to_grid(matrix, None)
    assert (first.step, first.counts.tolist()) == (2**-7, [[128, -129], [128, 127]])
    steps = [round_to_grid(scale * matrix, first).step for scale in (0.4, 0.6, 1.9, 2.1)]
    assert steps == [2**-8, 2**-7, 2**-7, 2**-6]


@pytest.mark.parametrize("value", [0, 1e-9, 1e4, 1e38, np.inf])
def test_a_matrix_of_an_extreme_scale_is_not_rounded(value):
    assert round_to_grid(np.full((2, 2), value, np.float32), None) is None


def test_increments_have_the_layout_that_the_proto_gives():
    found = encode_increments(grid([[0, 0, 0]]), grid([[1, -9, 10]]))
    assert (found.step, zstandard.decompress(found.zstd).hex()) == (0.5, "298f100f")


@pytest.mark.parametrize("shape", [(16, 16), (1, 257)])
def test_every_increment_arrives_exactly(shape):
    old = grid(np.full(shape, 1000))
    new = grid(old.counts + np.resize(np.arange(-128, 128), shape))
    held = holding(w=old.values().astype(np.float16), count=np.array(1), gone=np.ones(1))
    pieces = difference({"count": np.array(2**60 + 1)}, w=encode_increments(old, new))
    found = safetensors.numpy.load(held.update(pieces))
    assert (held.version, found.keys()) == (version(1), {"w", "count"})
    assert np.array_equal(found["w"], new.values())
    assert found["count"].tolist() == 2**60 + 1


@pytest.mark.parametrize("new", [grid([[128]]), grid([[-129]]), grid([[0]], 1.0), grid([[0, 0]])])
def test_a_large_change_or_a_new_step_or_shape_has_no_increments(new):
    assert encode_increments(grid([[0]]), new) is None


GOOD = encode_increments(grid([[0, 0]]), grid([[1, 2]]))
SPOILED = GOOD.zstd[:-5] + b"\xff" + GOOD.zstd[-4:]


@pytest.mark.parametrize(
    ("pieces", "complaint"),
    [
        (split_blob(version(2), b"x", version(1)), "piece.base"),
        (split_blob(version(1), b"\xff\xff", version(0)), "difference: "),
        (split_blob(version(1), b"\n\x01x", version(0)), "difference: "),
        (difference(other=GOOD), "no matrix 'other'"),
        (difference(count=GOOD), "no matrix 'count'"),
        (difference(w=Increments(step=np.nan, zstd=GOOD.zstd)), r"\[w\].step: nan"),
        (difference(w=Increments(step=1, zstd=zstandard.compress(bytes(9)))), "expected 2 bytes"),
        (difference(w=Increments(step=1, zstd=SPOILED)), "checksum"),
    ],
)
def test_a_difference_that_does_not_fit_is_refused_and_leaves_no_version(pieces, complaint):
    held = holding(w=np.zeros((1, 2), np.float32), count=np.zeros(2, np.int64))
    with pytest.raises(MalformedError, match=complaint):
        held.update(pieces)
    assert held.version == Version()
