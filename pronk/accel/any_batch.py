"""Makes an ONNX model for a batch of any size, from traces of one function at two sizes.

The traces have the same nodes, and differ only in constants such as shapes and indexes. Each of
those grows evenly with the batch, so the model can compute it. The caller should check the model at
a third size.
"""

import math
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace

import numpy as np

from pronk.accel.nodes import Node, UntraceableError, constant, integers, node
from pronk.accel.onnx_messages import onnx
from pronk.accel.onnx_model import in_order, model_of
from pronk.accel.tracer import Tracer
from pronk.data.spaces import Array

OPERATOR_SET = 18
BATCH = "batch"

_TO_THE_END = np.iinfo(np.int64).max


def model_for_any_batch(traces: Mapping[int, Tracer], shared: Collection[str]) -> bytes:
    """Takes two traces by size. The batch is the first axis of all but the `shared` inputs."""
    (size, trace), (other_size, other) = traces.items()
    batched = [name for name in trace.inputs if name not in shared]
    rewrite = _Rewrite(trace.inputs[batched[0]], size, other_size)
    new: dict[Node, Node] = {}
    orders = [[*in_order(x.outputs.values())] for x in (trace, other)]
    if [x.operator for x in orders[0]] != [x.operator for x in orders[1]]:
        raise UntraceableError("its operations depend on the size of the batch")
    for x, twin in zip(*orders, strict=True):
        new[x] = rewrite.converted(x, twin, [new[inner] for inner in x.inputs])

    general = copy(trace)
    general.outputs = {name: new[x] for name, x in trace.outputs.items()}
    model = model_of(general, shared)
    model.ClearField("opset_import")
    model.opset_import.append(onnx.OperatorSetIdProto(version=OPERATOR_SET))
    for value in (*model.graph.input, *model.graph.output):
        if value.name not in shared:
            value.type.tensor_type.shape.dim[0].dim_param = BATCH
    return model.SerializeToString()


class _Rewrite:
    """Converts each node, given its twin in the other trace. Nodes keep their traced shapes."""

    def __init__(self, batched_input: Node, size: int, other_size: int) -> None:
        self._sizes = size, other_size
        self._count = node("Shape", [batched_input], [1], np.int64, end=1)

    def converted(self, x: Node, twin: Node, inputs: list[Node]) -> Node:
        match x.operator:
            case "Input":
                return x
            case "Constant":
                return self._constant(x, twin)
            case "Gelu":  # It is newer than the operator set.
                return _gelu(inputs[0])
            case "Reshape" if _differences(x, twin).sum() == 1:
                inputs[1] = _open_shape(x, twin)
            case "Slice" if _is_whole_where_it_varies(x, twin):
                ends = x.inputs[2].attributes["value"]
                inputs[2] = integers(np.where(_differences(x, twin), _TO_THE_END, ends))
        return replace(x, inputs=inputs)

    def _constant(self, x: Node, twin: Node) -> Node:
        value, other = x.attributes["value"], twin.attributes["value"]
        if x.shape != twin.shape:
            return self._rows(x, twin)
        if value.tobytes() == other.tobytes():
            return x
        size, other_size = self._sizes
        if x.dtype != np.int64 or ((other - value) % (other_size - size)).any():
            raise UntraceableError("a constant depends on the size of the batch")
        return self._growing(value, (other - value) // (other_size - size))

    def _growing(self, value: Array, slope: Array) -> Node:
        """Returns whole numbers that are `value` as traced, and gain `slope` with each row."""
        growth = node("Mul", [self._count, integers(slope)], value.shape, np.int64)
        base = integers(value - slope * self._sizes[0])
        return node("Add", [growth, base], value.shape, np.int64)

    def _rows(self, x: Node, twin: Node) -> Node:
        """Converts a constant whose rows are all equal, or are indexes an equal distance apart."""
        size = self._sizes[0]
        if len(x.shape) != len(twin.shape) or _differences(x, twin).sum() != 1:
            raise UntraceableError("a constant's shape depends on the size of the batch")
        rows = x.attributes["value"].reshape(size, -1)
        shape = self._growing(np.array(rows.shape), np.array([1, 0]))
        result = node("Expand", [constant(rows[:1]), shape], rows.shape, x.dtype)
        if x.dtype == np.int64 and (rows != rows[0]).any():
            count = node("Squeeze", [self._count], (), np.int64)
            numbers = node("Range", [integers(0), count, integers(1)], [size], np.int64)
            column = node("Reshape", [numbers, integers([-1, 1])], [size, 1], np.int64)
            offsets = node("Mul", [column, integers(rows[1] - rows[0])], rows.shape, np.int64)
            result = node("Add", [result, offsets], rows.shape, np.int64)
        return node("Reshape", [result, _open_shape(x, twin)], x.shape, x.dtype)


def _differences(x: Node, twin: Node) -> Array:
    return np.not_equal(x.shape, twin.shape)


def _open_shape(x: Node, twin: Node) -> Node:
    return integers(np.where(_differences(x, twin), -1, x.shape))


def _is_whole_where_it_varies(x: Node, twin: Node) -> bool:
    """Whether a slice takes all of each axis that has the batch, and is fixed along the others."""
    varies = _differences(x, twin)
    starts, other_starts = (each.inputs[1].attributes["value"] for each in (x, twin))
    is_whole = np.equal(x.shape, x.inputs[0].shape)
    return bool((starts == other_starts).all() and is_whole[varies].all())


def _gelu(x: Node) -> Node:
    def apply(operator: str, *operands: Node | float) -> Node:
        inputs = [y if isinstance(y, Node) else constant(y, x.dtype) for y in operands]
        return node(operator, inputs, x.shape, x.dtype)

    error = apply("Erf", apply("Div", x, math.sqrt(2)))
    return apply("Mul", apply("Mul", x, apply("Add", error, 1)), 0.5)
