"""Spaces as `Spaces` messages. Checkpoints hold the same message, in its JSON form."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from pronk.errors import InputError
from pronk.spaces import Array, Spaces
from pronk.v1 import spaces_pb2 as pb
from pronk.wire.tensors import MalformedError, decode_dtype, encode_dtype

_MOST_ELEMENTS = 2**26


def encode_spaces(spaces: Spaces) -> pb.Spaces:
    return pb.Spaces(
        observation=_encode(spaces.observation),
        action=_encode(spaces.action),
        stacked=spaces.stacked,
    )


def decode_spaces(message: pb.Spaces) -> Spaces:
    try:
        spaces = Spaces.checked(
            _decode(message.observation), _decode(message.action), message.stacked
        )
    except (InputError, ValueError, TypeError, OverflowError) as error:
        raise MalformedError(f"spaces: {error}") from None
    if spaces.stacked and spaces.channel_axis is None:
        raise MalformedError("spaces: stacked observations should have three axes")
    return spaces


def _encode(space: Box | Discrete) -> pb.Space:
    if isinstance(space, Discrete):
        return pb.Space(discrete=pb.Discrete(count=int(space.n), start=int(space.start)))
    low = np.where(space.bounded_below, space.low.astype(np.float64), -np.inf)
    high = np.where(space.bounded_above, space.high.astype(np.float64), np.inf)
    dtype = encode_dtype(np.dtype(space.dtype))
    return pb.Space(box=pb.Box(dtype=dtype, shape=space.shape, low=_brief(low), high=_brief(high)))


def _decode(message: pb.Space) -> Box | Discrete:
    if message.discrete.count:
        return Discrete(message.discrete.count, start=message.discrete.start)
    box = message.box
    shape, dtype = tuple(box.shape), decode_dtype(box.dtype, "spaces")
    if not 0 < math.prod(shape) <= _MOST_ELEMENTS:
        raise ValueError(f"a Box should have from 1 to {_MOST_ELEMENTS} elements")
    low, high = (
        np.full(shape, bounds[0]) if len(bounds) == 1 else np.reshape(bounds, shape)
        for bounds in (box.low, box.high)
    )
    space = Box(_fitted(low, dtype), _fitted(high, dtype), shape, dtype.type)
    space.bounded_below, space.bounded_above = np.isfinite(low), np.isfinite(high)
    return space


def _brief(bounds: Array) -> list[float]:
    flat = bounds.ravel()
    values: list[float] = (flat[:1] if (flat == flat[0]).all() else flat).tolist()
    return values


def _fitted(bounds: Array, dtype: np.dtype[Any]) -> Array:
    """For integers, an infinity becomes the type's own limit, which a double may not hold."""
    if dtype.kind not in "iu":
        return bounds.astype(dtype)
    limits = np.iinfo(dtype)
    inside = (limits.min < bounds) & (bounds < limits.max)
    ends = np.where(bounds > 0, np.array(limits.max, dtype), np.array(limits.min, dtype))
    return np.where(inside, np.where(inside, bounds, 0).astype(dtype), ends)
