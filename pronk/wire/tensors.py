"""Arrays as `Tensor` messages."""

import threading
from typing import Any

import numpy as np
import zstandard

from pronk.data.chunk import Column
from pronk.data.spaces import Array
from pronk.errors import PronkError
from pronk.v1 import tensor_pb2 as pb

_LARGEST = float(np.finfo(np.float32).max)
_PREFIX = "ELEMENT_TYPE_"
_DTYPES = {
    number: np.dtype(name.removeprefix(_PREFIX).lower())
    for name, number in pb.ElementType.items()
    if number != pb.ELEMENT_TYPE_UNSPECIFIED
}
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}


class MalformedError(PronkError):
    """A message violates the protocol. The error's text starts with the name of the field."""


class _Zstandard(threading.local):
    """One zstd context per thread, since contexts are expensive and not thread-safe."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_zstandard = _Zstandard()


def encode_dtype(dtype: np.dtype[Any]) -> pb.ElementType.ValueType:
    return _NUMBERS[dtype]


def decode_dtype(number: pb.ElementType.ValueType, field: str) -> np.dtype[Any]:
    if number not in _DTYPES:
        raise MalformedError(f"{field}: unknown element type {number}")
    return _DTYPES[number]


def write_tensor(message: pb.Tensor, array: Array, *, compress: bool) -> None:
    """Fills in `message`, which saves the copy that assigning a new one would make."""
    message.dtype = encode_dtype(array.dtype)
    message.shape[:] = array.shape
    if compress:
        message.zstd = _zstandard.compressor.compress(np.ascontiguousarray(array).data)
    else:
        message.raw = array.tobytes()


def read_tensor(message: pb.Tensor, expected: Column, field: str) -> Array:
    """Returns a read-only array, after checking its shape, its dtype and that it is finite."""
    dtype, shape = decode_dtype(message.dtype, field), tuple(message.shape)
    if (shape, dtype) != expected:
        raise MalformedError(
            f"{field}: expected {expected.dtype} {list(expected.shape)}, got {dtype} {list(shape)}"
        )
    body = (
        inflate(message.zstd, expected.nbytes, field) if message.HasField("zstd") else message.raw
    )
    if len(body) != expected.nbytes:
        raise MalformedError(f"{field}: expected {expected.nbytes} bytes, got {len(body)}")
    array = np.frombuffer(body, dtype).reshape(shape)
    if dtype.kind == "f":
        check_finite(array, field)
    if dtype.kind == "b" and array.view(np.uint8).max() > 1:
        raise MalformedError(f"{field}: holds a bool that is neither 0 nor 1")
    return array


def check_finite(array: Array, field: str) -> None:
    """Raises unless every value is finite in float32, which is what networks compute in."""
    if not (np.abs(array) <= _LARGEST if array.itemsize > 4 else np.isfinite(array)).all():
        raise MalformedError(f"{field}: holds a NaN or an infinity, or is too large for float32")


def inflate(frame: bytes, size: int, field: str) -> bytes:
    """Decompresses a Zstandard frame, which must declare exactly `size` bytes."""
    try:
        if (declared := zstandard.frame_content_size(frame)) != size:
            raise MalformedError(f"{field}: expected {size} bytes, but its frame has {declared}")
        return _zstandard.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise MalformedError(f"{field}: {error}") from None
