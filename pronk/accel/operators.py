"""The ONNX form of each torch operation that Pronk's own modules use.

A converter takes the operation's real result, for its shape and dtype, and then the operation's
arguments with nodes in place of tensors. decompositions.py reduces further operations to these.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pronk.accel import nodes
from pronk.accel.nodes import Node, UntraceableError, cast, constant, integers, node

Operand = Node | float
Axes = int | Sequence[int] | None

_MIN_SIZE_TO_SPLIT_ELU = 4096


def dtype_of(tensor: Tensor) -> np.dtype[Any]:
    return torch.empty(0, dtype=tensor.dtype).numpy().dtype


def _working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """ONNX Runtime computes only with a few dtypes, so the others are widened."""
    if dtype in (np.float32, np.float64, np.int32):
        return dtype
    return np.dtype(np.float32 if dtype.kind == "f" else np.int64)


def _as(x: Operand, dtype: np.dtype[Any]) -> Node:
    return cast(x, dtype) if isinstance(x, Node) else constant(x, dtype)


def _elementwise(operator: str, out: Tensor, *operands: Operand) -> Node:
    dtype = _working(dtype_of(out))
    inputs = [_as(x, dtype) for x in operands]
    return node(operator, inputs, np.broadcast_shapes(*(x.shape for x in inputs)), dtype)


def _add(operator: str, out: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Node:
    return _elementwise(operator, out, a, b if alpha == 1 else _elementwise("Mul", out, b, alpha))


def _power(out: Tensor, base: Operand, exponent: Operand) -> Node:
    if isinstance(base, Node) and exponent in (1, 2):
        return base if exponent == 1 else _elementwise("Mul", out, base, base)
    return _elementwise("Pow", out, base, exponent)


def _clamp(out: Tensor, x: Node, min: Operand | None = None, max: Operand | None = None) -> Node:
    x = x if min is None else _elementwise("Max", out, x, min)
    return x if max is None else _elementwise("Min", out, x, max)


def _elu(out: Tensor, x: Node, *_: Any) -> Node:
    """ONNX Runtime's own operator is slow on a batch, and the gradient needs this exponential."""
    if out.numel() < _MIN_SIZE_TO_SPLIT_ELU:
        return _elementwise("Elu", out, x)
    exponential = _elementwise("Exp", out, _clamp(out, x, max=0))
    return _elementwise("Max", out, x, _elementwise("Sub", out, exponential, 1))


def _compare(operator: str, out: Tensor, a: Node, b: Operand) -> Node:
    dtype = _working(np.result_type(a.dtype, b.dtype if isinstance(b, Node) else b))
    return node(operator, [cast(a, dtype), _as(b, dtype)], out.shape, bool)


def _logical(operator: str, out: Tensor, *operands: Operand) -> Node:
    if out.dtype != torch.bool:
        return _elementwise(f"Bitwise{operator}", out, *operands)
    return node(operator, [_as(x, np.dtype(bool)) for x in operands], out.shape, bool)


def _where(out: Tensor, condition: Node, a: Operand, b: Operand) -> Node:
    dtype = dtype_of(out) if out.dtype == torch.uint8 else _working(dtype_of(out))
    return node("Where", [condition, _as(a, dtype), _as(b, dtype)], out.shape, dtype)


def _reduce(operator: str, out: Tensor, x: Node, dim: Axes = None, *_: Any, **__: Any) -> Node:
    x = cast(x, _working(dtype_of(out)))
    axes = np.atleast_1d(() if dim is None or not x.shape else dim)
    return node(
        operator, [x, integers(axes)], out.shape, x.dtype, keepdims=out.ndim == len(x.shape)
    )


def _argmax(out: Tensor, x: Node, dim: int, keepdim: bool = False) -> Node:
    return node("ArgMax", [x], out.shape, np.int64, axis=dim, keepdims=keepdim)


def _sort(out: Sequence[Tensor], x: Node, dim: int = -1, descending: bool = False) -> list[Node]:
    inputs = [x, integers([x.shape[dim]])]
    return [node("TopK", inputs, x.shape, x.dtype, axis=dim, largest=descending)]


def _matrix_product(out: Tensor, a: Node, b: Node, *bias: Node, **factors: float) -> Node:
    transposes = [x.operator == "Transpose" for x in (a, b)]
    inputs = [x.inputs[0] if x.operator == "Transpose" else x for x in (a, b)]
    attributes: dict[str, float] = dict(zip(("transA", "transB"), transposes, strict=True))
    attributes |= {name: float(x) for name, x in factors.items()}
    return node("Gemm", [*inputs, *bias], out.shape, a.dtype, **attributes)


def _same_dtype(operator: str, out: Tensor, *inputs: Node, **attributes: Any) -> Node:
    return node(operator, inputs, out.shape, inputs[0].dtype, **attributes)


def _concatenate(out: Tensor, parts: Sequence[Node], dim: int = 0) -> Node:
    return nodes.joined([cast(x, dtype_of(out)) for x in parts if math.prod(x.shape)], dim)


def _stack(out: Tensor, parts: Sequence[Node], dim: int = 0) -> Node:
    shape = list(out.shape)
    shape[dim] = 1
    return _concatenate(out, [nodes.reshaped(x, shape) for x in parts], dim)


def _index(out: Tensor, x: Node, indexes: Sequence[Node | None]) -> Node:
    *before, index = indexes
    if any(before) or index is None or index.dtype == bool:
        raise UntraceableError("a tensor is indexed by a mask, or along several axes")
    return _same_dtype("Gather", out, x, index, axis=len(before))


def _scatter(reduction: str, out: Tensor, x: Node, dim: int, index: Node, given: Operand) -> Node:
    updates = nodes.expanded(_as(given, x.dtype), index.shape)
    return _same_dtype("ScatterElements", out, x, index, updates, axis=dim, reduction=reduction)


def _rearrange(function: Callable[..., Tensor], out: Tensor, x: Node, *arguments: Any) -> Node:
    """Converts an operation that only moves elements, by applying it to their indexes."""
    places = function(torch.arange(math.prod(x.shape)).view(x.shape), *arguments)
    return nodes.picked(x, places.numpy())


def _pad(out: Tensor, x: Node, pad: Sequence[int], value: float = 0) -> Node:
    x = cast(x, _working(x.dtype))
    widths = np.zeros((2, out.ndim), np.int64)
    widths[:, out.ndim - len(pad) // 2 :] = np.reshape(pad, (-1, 2))[::-1].T
    return _same_dtype("Pad", out, x, integers(widths.ravel()), constant(value, x.dtype))


def _convolution(out: Tensor, x: Node, weight: Node, bias: Node, *settings: Any) -> Node:
    stride, padding, *_ = settings
    return _same_dtype("Conv", out, x, weight, bias, strides=stride, pads=2 * padding)


def _max_pool(
    out: Sequence[Tensor], x: Node, kernel: Any, stride: Any, padding: Any = (0, 0)
) -> list[Node]:
    return [
        _same_dtype("MaxPool", out[0], x, kernel_shape=kernel, strides=stride, pads=2 * padding)
    ]


def _each(converter: Callable[..., Node], **operators: str) -> dict[str, Callable[..., Node]]:
    return {name: partial(converter, operator) for name, operator in operators.items()}


CONVERTERS: dict[str, Callable[..., Any]] = {
    **_each(_add, add="Add", sub="Sub"),
    **_each(_elementwise, mul="Mul", div="Div", remainder="Mod", maximum="Max", minimum="Min"),
    **_each(_elementwise, neg="Neg", abs="Abs", exp="Exp", log="Log", sqrt="Sqrt", erf="Erf"),
    **_each(_elementwise, reciprocal="Reciprocal", floor="Floor", round="Round", sgn="Sign"),
    **_each(_elementwise, tanh="Tanh", sigmoid="Sigmoid", relu="Relu", gelu="Gelu"),
    **_each(_compare, eq="Equal", lt="Less", le="LessOrEqual", gt="Greater", ge="GreaterOrEqual"),
    **_each(_logical, bitwise_and="And", bitwise_or="Or", bitwise_not="Not"),
    **_each(_logical, logical_and="And", logical_or="Or", logical_not="Not"),
    **_each(_reduce, sum="ReduceSum", mean="ReduceMean", amax="ReduceMax"),
    **_each(_reduce, amin="ReduceMin", any="ReduceMax", all="ReduceMin"),
    **_each(_scatter, scatter="none", scatter_add="add"),
    **_each(_same_dtype, bmm="MatMul", mv="MatMul"),
    "elu": _elu,
    "pow": _power,
    "clamp": _clamp,
    "where": _where,
    "masked_fill": lambda out, x, mask, value: _where(out, mask, value, x),
    "argmax": _argmax,
    "sort": _sort,
    "cumsum": lambda out, x, dim: _same_dtype("CumSum", out, cast(x, dtype_of(out)), integers(dim)),
    "_softmax": lambda out, x, dim, _: _same_dtype("Softmax", out, x, axis=dim),
    "_log_softmax": lambda out, x, dim, _: _same_dtype("LogSoftmax", out, x, axis=dim),
    "mm": _matrix_product,
    "addmm": lambda out, bias, a, b, **factors: _matrix_product(out, a, b, bias, **factors),
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "cat": _concatenate,
    "stack": _stack,
    "constant_pad_nd": _pad,
    "flip": partial(_rearrange, torch.flip),
    "roll": partial(_rearrange, torch.roll),
    "gather": lambda out, x, dim, index: _same_dtype("GatherElements", out, x, index, axis=dim),
    "index": _index,
    "index_select": lambda out, x, dim, index: _same_dtype("Gather", out, x, index, axis=dim),
    "embedding": lambda out, table, index: _same_dtype("Gather", out, table, index),
    **dict.fromkeys(["clone", "_to_copy"], lambda out, x, **_: x),
    **dict.fromkeys(["copy", "fill"], lambda out, x, given, *_: _as(given, dtype_of(out))),
    "zero": lambda out, x: constant(0, x.dtype),
}
"""The converters by the operation's name. The tracer casts and broadcasts their results."""
