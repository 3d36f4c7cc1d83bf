"""Spaces as `Spaces` messages. Checkpoints hold the same message, in its JSON form."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    MultiBinary,
    MultiDiscrete,
    OneOf,
    Space,
    Text,
    Tuple,
)

from pronk.data.padded import (
    DEFAULT_MAX_ENTITIES,
    EDGES_PER_NODE,
    PaddedGraph,
    PaddedRows,
    PaddedSet,
    PaddedText,
    text_length,
)
from pronk.data.spaces import (
    MASK,
    MAX_AGENTS,
    MAX_ELEMENTS,
    MAX_TASKS,
    Array,
    EnvSpaces,
    Leaf,
    Spaces,
    joined_spaces,
    leaves,
    shape_of,
    value_range,
)
from pronk.errors import InputError
from pronk.v1 import spaces_pb2 as pb
from pronk.wire.tensors import MalformedError, decode_dtype, encode_dtype

_MAX_AXES = 64  # NumPy refuses more.


def encode_spaces(spaces: Spaces) -> pb.Spaces:
    agents = [pb.Agent(name=name, policy=policy) for name, policy in spaces.env.agents.items()]
    if spaces.policies:
        return pb.Spaces(agents=agents, policies=map(encode_spaces, spaces.policies))
    has_sets = any(isinstance(x, PaddedRows) for x in spaces.env.parts().observations.values())
    return pb.Spaces(
        observation=_encode(spaces.env.observation),
        action=_encode(spaces.env.action),
        stacked=spaces.env.stacked,
        info_mask=spaces.env.info_mask,
        inputs=_entries(spaces.observations),
        outputs=_entries(spaces.actions),
        stacked_inputs=sorted(spaces.stacked),
        max_entities=spaces.env.max_entities if has_sets else 0,
        tasks=spaces.env.tasks if spaces.env.tasks > 1 else 0,
        state_size=spaces.env.state_size,
        agents=agents,
    )


def decode_spaces(message: pb.Spaces) -> Spaces:
    if not message.agents:
        return _decode_one_policy(message)
    agents, each = {x.name: x.policy for x in message.agents}, message.policies or [message]
    if len(agents) > MAX_AGENTS or len({*agents.values()}) != len(each):
        raise MalformedError(f"spaces: expected up to {MAX_AGENTS:,} agents, with these policies")
    try:
        return joined_spaces([*map(_decode_one_policy, each)], agents)
    except InputError as error:
        raise MalformedError(f"spaces: {error}") from None


def decode_env_spaces(message: pb.Spaces) -> EnvSpaces:
    """Reads only the environment's own spaces, of a single agent."""
    with _refusing_malformed():
        sides = (
            [message.observation],
            [message.action],
            *([x.space for x in side] for side in (message.inputs, message.outputs)),
        )
        if any(sum(map(count_elements, side)) > MAX_ELEMENTS for side in sides):
            raise ValueError(f"a space should have at most {MAX_ELEMENTS:,} elements")
        nested = _decode(message.observation), _decode(message.action)
        if message.tasks > MAX_TASKS:
            raise ValueError(f"there should be at most {MAX_TASKS:,} tasks")
        sizes = message.max_entities or DEFAULT_MAX_ENTITIES, message.tasks or 1
        return EnvSpaces(*nested, message.stacked, message.info_mask, *sizes, message.state_size)


@contextmanager
def _refusing_malformed() -> Iterator[None]:
    try:
        yield
    except (InputError, ValueError, TypeError, OverflowError, AssertionError) as error:
        raise MalformedError(f"spaces: {error}") from None


def _decode_one_policy(message: pb.Spaces) -> Spaces:
    env = decode_env_spaces(message)
    with _refusing_malformed():
        inputs, outputs = _parts(message.inputs, "input"), _parts(message.outputs, "output")
    for name in message.stacked_inputs:
        if not (isinstance(inputs.get(name), Box) and inputs[name].shape):
            raise MalformedError(f"spaces: the stack {name!r} should be a Box with an axis")
    if MASK in inputs and inputs[MASK].dtype != np.bool_:
        raise MalformedError(f"spaces: {MASK} should be of bools")
    return Spaces(env, inputs, outputs, frozenset(message.stacked_inputs))


def _entries(spaces: Mapping[str, Space[Any]]) -> list[pb.Entry]:
    return [pb.Entry(key=key, space=_encode(space)) for key, space in spaces.items()]


def _parts(entries: Sequence[pb.Entry], what: str) -> dict[str, Leaf]:
    spaces = {entry.key: _decode(entry.space) for entry in entries}
    spaces |= {key: PaddedText(x.max_length) for key, x in spaces.items() if isinstance(x, Text)}
    found = leaves(Dict(spaces), what)
    if found.keys() != spaces.keys():
        raise ValueError(f"each {what} should be one part, with a name")
    return {name: found[name][1] for name in spaces}


def _encode(space: Space[Any]) -> pb.Space:
    if isinstance(space, Dict):
        return pb.Space(dict=pb.Dict(entries=_entries(dict(sorted(space.spaces.items())))))
    if isinstance(space, Tuple):
        return pb.Space(tuple=pb.Tuple(spaces=map(_encode, space.spaces)))
    if isinstance(space, gymnasium.spaces.Sequence):
        return pb.Space(
            sequence=pb.Sequence(entity=_encode(space.feature_space), stack=space.stack)
        )
    if isinstance(space, OneOf):
        return pb.Space(one_of=pb.Tuple(spaces=map(_encode, space.spaces)))
    if isinstance(space, Graph):
        edge = None if space.edge_space is None else _encode(space.edge_space)
        return pb.Space(graph=pb.GraphSpace(node=_encode(space.node_space), edge=edge))
    if isinstance(space, PaddedRows):
        rows = pb.PaddedSet(length=space.length, features=space.features)
        if isinstance(space, PaddedGraph):
            return pb.Space(padded_graph=rows)
        return pb.Space(padded_set=rows)
    if length := space.shape[0] if isinstance(space, PaddedText) else text_length(space):
        return pb.Space(text=pb.Text(max_length=length))
    assert isinstance(space, Leaf)
    shape, dtype = shape_of(space), encode_dtype(np.dtype(space.dtype))
    if isinstance(space, Box):
        low = np.where(space.bounded_below, space.low.astype(np.float64), -np.inf)
        high = np.where(space.bounded_above, space.high.astype(np.float64), np.inf)
        return pb.Space(box=pb.Box(dtype=dtype, shape=shape, low=_brief(low), high=_brief(high)))
    if isinstance(space, MultiBinary):
        return pb.Space(multi_binary=pb.MultiBinary(shape=shape, from_count=np.isscalar(space.n)))
    starts, counts = map(_brief, value_range(space))
    if isinstance(space, Discrete):
        return pb.Space(discrete=pb.Discrete(count=counts[0], start=starts[0], dtype=dtype))
    return pb.Space(
        multi_discrete=pb.MultiDiscrete(dtype=dtype, shape=shape, counts=counts, starts=starts)
    )


def _decode(message: pb.Space) -> Space[Any]:
    match message.WhichOneof("kind"):
        case "dict":
            return Dict({entry.key: _decode(entry.space) for entry in message.dict.entries})
        case "tuple":
            return Tuple(map(_decode, message.tuple.spaces))
        case "text":
            return Text(message.text.max_length)
        case "sequence":
            entity, stack = _decode(message.sequence.entity), message.sequence.stack
            return gymnasium.spaces.Sequence(entity, stack=stack)
        case "one_of":
            return OneOf(map(_decode, message.one_of.spaces))
        case "graph":
            edge = _decode(message.graph.edge) if message.graph.HasField("edge") else None
            return Graph(_decode(message.graph.node), edge)
        case "padded_set":
            return PaddedSet(*_sizes(message.padded_set))
        case "padded_graph":
            return PaddedGraph(*_sizes(message.padded_graph))
        case "box":
            return _decode_box(message.box)
        case "discrete":
            one = message.discrete
            return Discrete(
                one.count, start=one.start, dtype=decode_dtype(one.dtype, "spaces").type
            )
        case "multi_discrete":
            many = message.multi_discrete
            counts, starts = (_full(_shape(many.shape), x) for x in (many.counts, many.starts))
            return MultiDiscrete(counts, decode_dtype(many.dtype, "spaces").type, start=starts)
        case "multi_binary":
            shape = _shape(message.multi_binary.shape)
            return MultiBinary(shape[0] if message.multi_binary.from_count and shape else shape)
    raise ValueError("a space is of no known kind")


def _decode_box(box: pb.Box) -> Box:
    shape, dtype = _shape(box.shape), decode_dtype(box.dtype, "spaces")
    ends = np.array(box.low), np.array(box.high)
    low, high = (_full(shape, _fitted(end, dtype)) for end in ends)
    space = Box(low, high, shape, dtype.type)
    space.bounded_below, space.bounded_above = (_full(shape, np.isfinite(end)) for end in ends)
    return space


def count_elements(message: pb.Space) -> int:
    """Counts a space's elements without allocating memory for them."""
    inner = [*message.tuple.spaces, *message.one_of.spaces]
    inner += [entry.space for entry in message.dict.entries]
    match message.WhichOneof("kind"):
        case "text":
            return message.text.max_length
        case "sequence":
            return count_elements(message.sequence.entity)
        case "padded_set":
            return message.padded_set.length * (1 + message.padded_set.features)
        case "graph":
            return count_elements(message.graph.node) + count_elements(message.graph.edge)
        case "padded_graph":
            rows = message.padded_graph
            return (1 + EDGES_PER_NODE) * rows.length * (1 + rows.features + 2)
    shape = [*message.box.shape, *message.multi_discrete.shape, *message.multi_binary.shape]
    return sum(map(count_elements, inner)) if inner else math.prod(shape[:_MAX_AXES])


def _sizes(message: pb.PaddedSet) -> tuple[int, int]:
    length, features = _shape([message.length, message.features])
    return length, features


def _shape(lengths: Sequence[int]) -> tuple[int, ...]:
    if 0 in lengths:
        raise ValueError("a space should have elements")
    return tuple(lengths)


def _brief(values: Array) -> list[Any]:
    """Flattens `values` to a list, which has one element if they are all equal."""
    flat = values.ravel()
    return list((flat[:1] if (flat == flat[0]).all() else flat).tolist())


def _full(shape: tuple[int, ...], brief: Sequence[float] | Array) -> Array:
    """Expands a list from `_brief` to an array of `shape`."""
    return np.full(shape, brief[0]) if len(brief) == 1 else np.reshape(brief, shape)


def _fitted(bounds: Array, dtype: np.dtype[Any]) -> Array:
    """Casts bounds to `dtype`. An infinity becomes an integer type's exact limit."""
    if dtype.kind not in "iu":
        return bounds.astype(dtype)
    limits = np.iinfo(dtype)
    inside = (limits.min < bounds) & (bounds < limits.max)
    ends = np.where(bounds > 0, np.array(limits.max, dtype), np.array(limits.min, dtype))
    return np.where(inside, np.where(inside, bounds, 0).astype(dtype), ends)
