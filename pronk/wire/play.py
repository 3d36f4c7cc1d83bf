"""The spaces and values of protos/pronk/v1/policy_service.proto, whose senders may be anyone."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from pronk.data.nesting import Parts
from pronk.data.padded import PaddedGraph, PaddedRows, PaddedText, padded_text
from pronk.data.spaces import MASK, Array, EnvSpaces, Leaf, leaves, shape_of, value_range
from pronk.data.values import as_dtype
from pronk.errors import InputError
from pronk.v1 import policy_service_pb2 as pb
from pronk.v1 import spaces_pb2
from pronk.v1.tensor_pb2 import ELEMENT_TYPE_FLOAT32, ELEMENT_TYPE_INT64
from pronk.wire.spaces import count_elements, decode_env_spaces, encode_spaces
from pronk.wire.tensors import MalformedError

LARGEST = 1e15
"""The statistics of a run are sums of squares in float32, which a larger number could overflow."""
_MOST_PARTS = 1024
_MOST_ELEMENTS = 2**22


def encode_client_spaces(spaces: EnvSpaces) -> pb.ClientSpaces:
    full = encode_spaces(spaces.parts())
    return pb.ClientSpaces(
        observation=full.observation,
        action=full.action,
        action_mask_size=full.info_mask,
        max_entities=full.max_entities,
        stacked=full.stacked,
    )


def decode_client_spaces(message: pb.ClientSpaces) -> EnvSpaces:
    full = spaces_pb2.Spaces(
        observation=message.observation,
        action=message.action,
        info_mask=message.action_mask_size,
        max_entities=message.max_entities,
        stacked=message.stacked,
    )
    for side in (full.observation, full.action):
        for number, space in enumerate(_within(side)):
            if number > _MOST_PARTS:
                raise InputError(f"spaces: a space may have {_MOST_PARTS:,} parts at most")
            _fill_in(space)
        _check_size(count_elements(side))
        _check_size(sum(map(_choices, _within(side))))
    try:
        spaces = decode_env_spaces(full)
    except MalformedError as error:
        raise InputError(str(error)) from None
    size = spaces.info_mask
    for _, leaf in leaves(spaces.observation, "observation").values():
        rows = spaces.max_entities if isinstance(leaf, PaddedRows) else 1
        size += rows * math.prod(shape_of(leaf))
    _check_size(size)
    parts = spaces.parts()
    if MASK in parts.observations and shape_of(parts.observations[MASK])[0] != parts.choices.sum():
        raise InputError(
            f"spaces: the action has {parts.choices.sum()} choices, so {MASK} should have as many"
        )
    if spaces.stacked and not (isinstance(spaces.observation, Box) and spaces.observation.shape):
        raise InputError("spaces: a stacked observation should be a Box with an axis")
    return spaces


def _within(space: spaces_pb2.Space) -> Iterator[spaces_pb2.Space]:
    """Yields a space and all those inside it."""
    yield space
    inner = [*space.tuple.spaces, *space.one_of.spaces, *(x.space for x in space.dict.entries)]
    for holder, field in ((space.sequence, "entity"), (space.graph, "node"), (space.graph, "edge")):
        if holder.HasField(field):  # type: ignore[arg-type]
            inner.append(getattr(holder, field))
    for each in inner:
        yield from _within(each)


def _fill_in(space: spaces_pb2.Space) -> None:
    """Sets the details that a client may leave out."""
    match space.WhichOneof("kind"):
        case "box":
            space.box.dtype = space.box.dtype or ELEMENT_TYPE_FLOAT32
            space.box.low[:] = space.box.low[:] or [-math.inf]
            space.box.high[:] = space.box.high[:] or [math.inf]
        case "discrete":
            space.discrete.dtype = space.discrete.dtype or ELEMENT_TYPE_INT64
        case "multi_discrete":
            many = space.multi_discrete
            many.dtype = many.dtype or ELEMENT_TYPE_INT64
            many.shape[:] = many.shape[:] or [len(many.counts)]
            many.starts[:] = many.starts[:] or [0]


def _choices(space: spaces_pb2.Space) -> int:
    many = space.multi_discrete
    copies = count_elements(space) if len(many.counts) == 1 else 1
    return space.discrete.count + copies * sum(many.counts)


def _check_size(elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        raise InputError(f"spaces: a space may have {_MOST_ELEMENTS:,} numbers or choices at most")


def write_raw(message: Any, parts: Parts, row: int) -> None:
    """Writes a row of `parts` into a map of `Values`."""
    for name, array in parts.items():
        message[name].raw = array[row].tobytes()


def write_numbers(message: Any, parts: Parts, row: int) -> None:
    """As `write_raw`, in the form that every language reads with no conversion."""
    for name, array in parts.items():
        message[name].numbers.extend(array[row].ravel().tolist())


class PartsReader:
    """Reads a map of `Values` as one array for each part, and refuses what a network can't take."""

    def __init__(self, spaces: Mapping[str, Leaf]) -> None:
        self._parts = {name: _PartReader(name, leaf) for name, leaf in spaces.items()}

    def __call__(self, message: Mapping[str, pb.Values]) -> Parts:
        parts = {}
        for name, read in self._parts.items():
            if name not in message:
                raise InputError(f"there is no part {name!r}; send {', '.join(self._parts)}")
            parts[name] = read(message[name])
        if len(message) > len(parts) and MASK in message and MASK not in parts:
            raise InputError(f"there is an {MASK}, and the spaces have none")
        return parts


class _PartReader:
    def __init__(self, name: str, leaf: Leaf) -> None:
        self._name = name
        self._leaf = leaf
        self._shape = shape_of(leaf)
        self._size = math.prod(self._shape)
        self._dtype = np.dtype(leaf.dtype)
        self._may_be_large = self._dtype.kind == "f" or self._dtype.itemsize == 8
        self._is_text = isinstance(leaf, PaddedText)
        self._nodes = leaf.length if isinstance(leaf, PaddedGraph) else 0
        self._is_plain = self._dtype in (np.float32, np.float64) and not self._nodes
        self._bounds: tuple[Array, Array] | None = None
        if isinstance(leaf, PaddedText):
            self._bounds = leaf.low, leaf.high
        elif not isinstance(leaf, Box):  # A Box's bounds are often only a hint.
            starts, counts = value_range(leaf)
            self._bounds = starts, starts + counts - 1

    def __call__(self, values: pb.Values) -> Array:
        if self._is_plain and len(values.numbers) == self._size:
            numbers = values.numbers[:]
            if sum(map(abs, numbers)) <= LARGEST:  # For a few numbers, NumPy's checks are slow.
                return np.array(numbers, self._dtype).reshape(self._shape)
        array = self._flat(values).reshape(self._shape)
        if (
            self._may_be_large
            and not -LARGEST <= float(array.min()) <= float(array.max()) <= LARGEST
        ):
            value = array.flat[np.argmax(np.abs(array.astype(float)))]
            raise InputError(
                f"{self._name} holds {value}; it should be at most {LARGEST:g} in size"
            )
        if (
            self._bounds
            and (outside := (array < self._bounds[0]) | (array > self._bounds[1])).any()
        ):
            raise InputError(
                f"{self._name} holds {array[outside][0]}, which is not in {self._leaf}"
            )
        if self._nodes and not np.isin(array[:, -2:], range(self._nodes)).all():
            raise InputError(f"{self._name} has an edge whose ends are not both nodes")
        return array

    def _flat(self, values: pb.Values) -> Array:
        if raw := values.raw:
            self._require(self._size * self._dtype.itemsize, len(raw), "bytes")
            if self._dtype.kind == "b":
                return as_dtype(self._name, np.frombuffer(raw, np.uint8), self._dtype)
            return np.frombuffer(raw, self._dtype)
        if self._is_text and not values.numbers:
            return padded_text(self._name, values.text, self._size)
        self._require(self._size, len(values.numbers), "numbers")
        return as_dtype(self._name, np.array(values.numbers[:]), self._dtype)

    def _require(self, expected: int, found: int, unit: str) -> None:
        if found != expected:
            raise InputError(
                f"{self._name} is declared as {self._dtype} with shape {self._shape}, so it should "
                f"have {expected:,} {unit}, not {found:,}"
            )
