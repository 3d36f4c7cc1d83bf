"""The nodes of an ONNX graph, with the simplifications that keep a traced graph small."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pronk.data.spaces import Array

Shape = tuple[int, ...]


class UntraceableError(Exception):
    """The code does something that a fixed graph can't express, so it has to run in torch."""


@dataclass(eq=False, repr=False)
class Node:
    """The first output of an ONNX operator, a `Constant`, or an `Input` of the graph."""

    operator: str
    inputs: Sequence["Node"]
    shape: Shape
    dtype: np.dtype[Any]
    attributes: Mapping[str, Any] = field(default_factory=dict)


def node(
    operator: str, inputs: Sequence[Node], shape: Sequence[int], dtype: DTypeLike, **attributes: Any
) -> Node:
    return Node(operator, inputs, tuple(shape), np.dtype(dtype), attributes)


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Node:
    array: Array = np.array(value, dtype, order="C")
    return node("Constant", (), array.shape, array.dtype, value=array)


def integers(values: ArrayLike) -> Node:
    return constant(values, np.int64)


def cast(x: Node, dtype: DTypeLike) -> Node:
    if x.operator == "Constant":
        return constant(x.attributes["value"].astype(dtype))
    return x if x.dtype == dtype else node("Cast", [x], x.shape, dtype)


def reshaped(x: Node, shape: Sequence[int]) -> Node:
    x = x.inputs[0] if x.operator == "Reshape" else x
    if x.shape == tuple(shape):
        return x
    return node("Reshape", [x, integers(shape)], shape, x.dtype)


def transposed(x: Node, order: Sequence[int]) -> Node:
    if x.operator == "Transpose":
        x, order = x.inputs[0], [x.attributes["perm"][axis] for axis in order]
    shape = [x.shape[axis] for axis in order]
    long_axes = [i for i in order if x.shape[i] != 1]
    if long_axes == sorted(long_axes):
        return reshaped(x, shape)
    return node("Transpose", [x], shape, x.dtype, perm=list(order))


def expanded(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else node("Expand", [x, integers(shape)], shape, x.dtype)


def sliced(x: Node, starts: Sequence[int], shape: Sequence[int]) -> Node:
    if x.shape == tuple(shape):
        return x
    return node("Slice", [x, integers(starts), integers(np.add(starts, shape))], shape, x.dtype)


def flat(x: Node) -> Node:
    return reshaped(x, [int(np.prod(x.shape))])


def picked(x: Node, places: Array) -> Node:
    """Returns the elements of `x` at the flat indexes `places`."""
    return node("Gather", [flat(x), integers(places)], places.shape, x.dtype)


def joined(parts: Sequence[Node], axis: int) -> Node:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return node("Concat", parts, shape, parts[0].dtype, axis=axis) if parts[1:] else parts[0]
