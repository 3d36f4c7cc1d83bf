"""Writes a trace as an ONNX model, and checks that the model computes what torch did."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from pronk.accel.nodes import Node, UntraceableError
from pronk.accel.onnx_messages import attribute, element_type, onnx, tensor, value_info
from pronk.accel.session import Graph, Session
from pronk.accel.tracer import Tracer
from pronk.data.spaces import Array

_OPERATOR_SETS = {"": 20, "com.microsoft": 1}
_IR_VERSION = 9
_TOLERANCE = 0.02
# Rounding can put a value on the other side of a ReLU or a clip, which changes a few elements of a
# gradient by one sample's share. So a single element may be off by this much of the usual size.
_ELEMENT_TOLERANCE = 0.5
_MIN_NORM = 0.01  # A result that should cancel to zero is all rounding error.
_HUGE = 1e6


def graph_of(trace: Tracer, optional: Collection[str], constants: Collection[str] = ()) -> Graph:
    """Returns the trace's graph, without those of the `optional` inputs that it doesn't use.

    The inputs named in `constants` are given when a session starts, so that it can rearrange them.
    """
    model = model_of(trace, optional, constants)
    given = (x.name for x in model.graph.initializer if x.external_data)
    return Graph(model.SerializeToString(), tuple(given))


def model_of(
    trace: Tracer, optional: Collection[str], constants: Collection[str] = ()
) -> onnx.ModelProto:
    """Returns the model of `graph_of`."""
    names = {x: name for name, x in trace.inputs.items()}
    graph = onnx.GraphProto(name="pronk")
    needed = list(in_order(trace.outputs.values()))
    known: dict[object, str] = {}
    for x in needed:
        if x.operator != "Input":
            names[x] = _add_node(graph, x, [names[inner] for inner in x.inputs], known)
    for name, x in trace.outputs.items():
        graph.node.add(op_type="Identity", input=[names[x]], output=[name])
        graph.output.append(value_info(name, x.dtype, x.shape))
    used = set(needed)
    for name, x in trace.inputs.items():
        if name in constants and x in used:
            stub = graph.initializer.add(name=name, data_type=element_type(x.dtype), dims=x.shape)
            stub.data_location = onnx.TensorProto.EXTERNAL
            stub.external_data.add(key="location", value="memory")
        elif x in used or name not in optional:
            graph.input.append(value_info(name, x.dtype, x.shape))
    sets = [onnx.OperatorSetIdProto(domain=name, version=x) for name, x in _OPERATOR_SETS.items()]
    return onnx.ModelProto(graph=graph, ir_version=_IR_VERSION, opset_import=sets)


def checked_session(graph: Graph, trace: Tracer, threads: int = 1) -> Session:
    """Starts a session, and raises UntraceableError unless it repeats the traced call's results."""
    try:
        session = Session(graph, threads, trace.examples)
        for name, buffer in session.inputs.items():
            buffer[...] = trace.examples[name]
        session.run()
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise UntraceableError(f"ONNX Runtime can't run it: {error}") from error
    for name, found in session.outputs.items():
        if not is_close(found, trace.examples[name]):
            raise UntraceableError(f"ONNX Runtime and torch differ in {name}")
    return session


def _add_node(graph: onnx.GraphProto, x: Node, inputs: list[str], known: dict[object, str]) -> str:
    """Adds a node unless an equal one is `known`, and returns the name of its output."""
    value = x.attributes.get("value")
    content = repr(x.attributes) if value is None else value.tobytes()
    key = (x.operator, x.dtype, x.shape, content, *inputs)
    if key in known:
        return known[key]
    name = known[key] = str(len(known))
    if value is not None:
        graph.initializer.append(tensor(name, value))
        return name
    domain, _, operator = x.operator.rpartition(".")
    attributes = {"to": element_type(x.dtype)} if operator == "Cast" else x.attributes
    outputs = [name, f"{name} indexes"] if operator == "TopK" else [name]
    added = graph.node.add(op_type=operator, domain=domain, input=inputs, output=outputs)
    added.attribute.extend(attribute(*pair) for pair in attributes.items() if pair[1] is not None)
    return name


def in_order(outputs: Iterable[Node]) -> Iterator[Node]:
    """Yields the nodes that `outputs` depend on, each after its inputs."""
    seen = set[Node]()
    stack = [(x, False) for x in outputs]
    while stack:
        x, has_inputs = stack.pop()
        if has_inputs:
            yield x
        elif x not in seen:
            seen.add(x)
            stack += [(x, True), *((inner, False) for inner in x.inputs)]


def is_close(found: Array, expected: Array) -> bool:
    """Whether two results differ only as rounding can make them, overall and in each element."""
    found = found.astype(np.float64)
    expected = expected.astype(np.float64)
    # Masked logits and non-finite values are compared apart, or they would hide all other errors.
    is_ordinary = np.abs(expected) < _HUGE
    if not np.allclose(found[~is_ordinary], expected[~is_ordinary], _TOLERANCE, equal_nan=True):
        return False
    errors = np.abs(found[is_ordinary] - expected[is_ordinary])
    sizes = np.abs(expected[is_ordinary])
    norm = np.linalg.norm(sizes) + _MIN_NORM
    usual_size = norm / max(1, int(np.count_nonzero(sizes))) ** 0.5
    is_close_overall = np.linalg.norm(errors) <= _TOLERANCE * norm
    is_each_close = errors <= _TOLERANCE * sizes + _ELEMENT_TOLERANCE * usual_size
    return bool(is_close_overall and is_each_close.all())
