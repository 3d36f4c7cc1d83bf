"""Weights that are rounded to a grid, and sent as the `Difference` between two versions.

Each version is rounded from the learner's exact weights, so errors never add up. The grid's step is
a power of two, so an actor's sums are exact and it holds the very values that a blob would give it.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import zstandard
from google.protobuf.message import DecodeError
from safetensors import SafetensorError

from pronk.data.spaces import Array
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.version_pb2 import Version
from pronk.wire.tensors import MalformedError, inflate
from pronk.wire.versions import join_blob

_STEPS_PER_RMS = 128
_STEPS = 2.0**-24, 2.0**4  # With these, float16 holds every multiple up to the next constant.
_MOST_STEPS_IN_FLOAT16 = 2048
_OFFSET = 8  # Increments from -8 to 7 then have their high four bits zero.
# The increments have few repeats, so zstd's entropy coder does the work and its search is minimal.
_ZSTD = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17, write_checksum=True
)


class Grid(NamedTuple):
    """A matrix as whole numbers of steps, which are held in float32."""

    counts: Array
    step: float

    def values(self) -> Array:
        return self.counts * np.float32(self.step)

    def fits_float16(self) -> bool:
        return bool(max(-self.counts.min(), self.counts.max()) <= _MOST_STEPS_IN_FLOAT16)


def round_to_grid(matrix: Array, previous: Grid | None) -> Grid | None:
    """Rounds to a step of about 1/128 of the root mean square. Returns None at extreme scales.

    The previous step is kept while it is within a factor of two of that, since a change of step
    means sending the whole matrix.
    """
    flat = matrix.ravel()
    with np.errstate(over="ignore"):
        ideal = math.sqrt(np.einsum("i,i->", flat, flat) / flat.size) / _STEPS_PER_RMS
    if not _STEPS[0] <= ideal <= _STEPS[1]:
        return None
    is_near = previous and ideal / 2 <= previous.step <= 2 * ideal
    step = previous.step if previous and is_near else 2.0 ** round(math.log2(ideal))
    counts = matrix * np.float32(1 / step)
    return Grid(np.rint(counts, out=counts), step)


def encode_increments(old: Grid, new: Grid) -> pb.Increments | None:
    """Returns what turns `old` into `new`, or None if the matrix must be sent whole."""
    if (old.step, old.counts.shape) != (new.step, new.counts.shape):
        return None
    change = (new.counts - old.counts).ravel()
    if change.min() < -128 or change.max() > 127:
        return None
    codes = np.zeros(change.size + change.size % 2, np.int8)
    codes[: change.size] = change
    codes += _OFFSET
    first, second = codes.view(np.uint8).reshape(2, -1)
    frame = zstandard.ZstdCompressor(compression_params=_ZSTD).compress(_swap(first, second).data)
    return pb.Increments(step=new.step, zstd=frame)


class HeldWeights:
    """The version that an actor has, which blobs replace and differences advance."""

    def __init__(self) -> None:
        self.version = Version()
        self._blob = b""
        self._arrays: dict[str, Array] = {}  # The blob is parsed only once a difference comes.

    def update(self, pieces: Sequence[pb.Piece]) -> bytes:
        """Applies the answer to a poll, and returns the new weights in safetensors format.

        Raises MalformedError, and then holds nothing, if a difference doesn't fit.
        """
        version, self.version = self.version, Version()
        for _, group in groupby(pieces, lambda piece: piece.version):
            first, *_ = parts = list(group)
            if not first.HasField("base"):
                self._blob, self._arrays = join_blob(parts), {}
            elif first.base == version and version.incarnation:
                self._apply(join_blob(parts))
            else:
                raise MalformedError("piece.base: is not the version that this actor holds")
            version = first.version
        self.version.CopyFrom(version)
        return self._blob or safetensors.numpy.save(self._arrays)

    def _apply(self, serialized: bytes) -> None:
        try:
            difference = pb.Difference.FromString(serialized)
            arrays = self._arrays or _load_as_float32(self._blob)
            replaced = _load_as_float32(difference.replaced)
        except (DecodeError, SafetensorError) as error:
            raise MalformedError(f"difference: {error}") from None
        for name, increments in difference.increments.items():
            if name not in arrays or arrays[name].dtype != np.float32:
                raise MalformedError(f"increments: the weights have no matrix {name!r}")
            arrays[name] += _decode_increments(increments, arrays[name].shape, name)
        self._blob, self._arrays = b"", {n: arrays[n] for n in difference.increments} | replaced


def _decode_increments(increments: pb.Increments, shape: tuple[int, ...], name: str) -> Array:
    field, size = f"increments[{name}]", math.prod(shape)
    if not _STEPS[0] <= increments.step <= _STEPS[1]:
        raise MalformedError(f"{field}.step: {increments.step} is out of range")
    body = inflate(increments.zstd, size + size % 2, f"{field}.zstd")
    codes = _swap(*np.frombuffer(body, np.uint8).reshape(2, -1)).view(np.int8)[:size]
    codes -= _OFFSET
    return np.multiply(codes.reshape(shape), increments.step, dtype=np.float32)


def _swap(first: Array, second: Array) -> Array:
    """Joins two arrays of bytes, after swapping the first's high bits with the second's low bits.

    That packs two small numbers into each byte of the first half, and leaves zeros in the second.
    It is its own inverse. NumPy multiplies and divides bytes faster than it shifts them.
    """
    return np.concatenate([(first & 15) | (second * 16), (first // 16) | (second & 240)])


def _load_as_float32(blob: bytes) -> dict[str, Array]:
    """Parses a blob into arrays that can be written to, and widens those in float16."""
    return {
        name: x.astype(np.float32 if x.dtype == np.float16 else x.dtype)
        for name, x in safetensors.numpy.load(blob).items()
    }
