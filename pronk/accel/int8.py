"""Rewrites a traced step of a policy so that its encoders multiply 8-bit integers.

The learner still publishes floats. A second graph, which an actor runs once for each version of the
weights, quantises them and measures the range of each convolution's activations.
"""

import math
from collections.abc import Collection
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pronk.accel import nodes
from pronk.accel.nodes import Node, constant, integers, node
from pronk.accel.onnx_model import in_order
from pronk.accel.tracer import Tracer

# Without VNNI, x86 adds pairs of products in 16 bits, which weights of more than 7 bits overflow.
_MAX_WEIGHT = 63
_MAX_BIAS = 2**30
_MIN_SCALE = 1e-8
_MIN_DENSE_WEIGHTS = 2**16
# Activations saturate at `_HEADROOM` times the largest recent one in a few of the environments.
_HEADROOM = 1.5
_PEAK_DECAY = 0.95
_MEASURED_ENVS = 4


class _Images(NamedTuple):
    """Quantised images, whose values are `levels * scale`."""

    levels: Node
    """[N, C, H, W] of uint8."""
    scale: Node
    """The scale in the graph `prepare`."""
    sample: Node
    """A few environments' images in the graph `prepare`, in float32."""


class Int8Rewrite:
    """Holds the graphs `act` and `prepare` of protos/pronk/v1/graphs.proto, as traces.

    It converts chains of convolutions and ReLUs that start from unstandardised pixels, and the wide
    dense layers whose weights are named in `dense` and whose inputs are activations.
    """

    def __init__(self, trace: Tracer, dense: Collection[str]) -> None:
        self.act, self.prepare = copy(trace), copy(trace)
        self.act.inputs, self.prepare.inputs = dict(trace.inputs), dict(trace.inputs)
        self.prepare.outputs = {}
        self.constants: list[str] = []
        """The outputs of `prepare` that are constants of `act`."""
        self.convolution_products = 0
        """The multiplications that the converted convolutions make for each environment."""
        self._dense = {trace.inputs[name] for name in dense}
        self._images: dict[Node, _Images] = {}
        new: dict[Node, Node] = {}
        for x in in_order(trace.outputs.values()):
            new[x] = self._converted(x, [new[inner] for inner in x.inputs])
        self.act.outputs = {name: new[x] for name, x in trace.outputs.items()}

    def _converted(self, x: Node, inputs: list[Node]) -> Node:
        if x.operator == "Relu" and x.inputs[0].operator == "Conv":
            layer = x.inputs[0]
            if given := self._images.get(layer.inputs[0]) or _pixels(layer.inputs[0]):
                images = self._images[x] = self._convolution(layer, given)
                operands = [_channels_last(images.levels), self._prepared(images.scale)]
                floats = node("DequantizeLinear", operands, operands[0].shape, np.float32)
                return _channels_first(floats)
        elif x.operator == "Gemm" and self._is_wide_hidden_layer(x):
            weight, scales = _quantized(x.inputs[1])
            operands = [self._prepared(nodes.transposed(weight, [1, 0])), self._prepared(scales)]
            operands = [inputs[0], *operands, constant(0, np.int8), *inputs[2:]]
            return node("com.microsoft.DynamicQuantizeMatMul", operands, x.shape, x.dtype)
        elif x.operator == "Transpose":
            return nodes.transposed(inputs[0], x.attributes["perm"])
        return replace(x, inputs=inputs) if inputs else x

    def _is_wide_hidden_layer(self, layer: Node) -> bool:
        """Raw observations are excluded, since one scale may not suit all their elements."""
        given, weight = layer.inputs[:2]
        while given.operator in ("Reshape", "Transpose"):
            given = given.inputs[0]
        return (
            weight in self._dense
            and layer.attributes == {"transA": False, "transB": True}
            and math.prod(weight.shape) >= _MIN_DENSE_WEIGHTS
            and given.operator in ("Relu", "Tanh")
        )

    def _convolution(self, layer: Node, given: _Images) -> _Images:
        """Returns the output of a convolution and its ReLU, which is the clamp to uint8."""
        _, kernel, bias = layer.inputs
        self.convolution_products += math.prod(layer.shape[1:]) * math.prod(kernel.shape[1:])
        shape = (given.sample.shape[0], *layer.shape[1:])
        sample = _apply("Relu", replace(layer, inputs=[given.sample, kernel, bias], shape=shape))
        scale = _apply("Max", _apply("Mul", self._peak(sample), _HEADROOM / 255), _MIN_SCALE)

        kernel, scales = _quantized(kernel)
        bias = _apply("Div", bias, _apply("Mul", scales, given.scale))
        bias = nodes.cast(_apply("Clip", _apply("Round", bias), -_MAX_BIAS, _MAX_BIAS), np.int32)
        levels, settings = _channels_last(given.levels), dict(layer.attributes)
        if layer.inputs[0] not in self._images and (size := _block_size(layer)) > 1:
            levels = _space_to_depth(given.levels, size)
            kernel = _space_to_depth(kernel, size)
            kernel = _channels_first(kernel)
            settings["strides"] = [1, 1]

        zero = constant(0, np.uint8)
        prepared = self._prepared
        operands = [levels, prepared(given.scale), zero, prepared(kernel), prepared(scales)]
        operands += [constant(0, np.int8), prepared(scale), zero, prepared(bias)]
        result = _channels_last(layer).shape, np.uint8
        levels = node("com.microsoft.QLinearConv", operands, *result, channels_last=1, **settings)
        return _Images(_channels_first(levels), scale, sample)

    def _peak(self, activations: Node) -> Node:
        """Returns [1]: the largest activation now, or an earlier one that has decayed."""
        name = f"peak/{len(self._images)}"
        before = self.prepare.inputs[name] = node("Input", (), [1], np.float32)
        now = node("ReduceMax", [nodes.flat(activations)], [1], np.float32)
        peak = _apply("Max", now, _apply("Mul", before, _PEAK_DECAY))
        self.prepare.outputs[f"next {name}"] = peak
        return peak

    def _prepared(self, x: Node) -> Node:
        """Makes `x` an output of `prepare`, and returns the constant of `act` that it becomes."""
        name = f"int8/{len(self.constants)}"
        self.constants.append(name)
        self.prepare.outputs[name] = x
        self.act.inputs[name] = node("Input", (), x.shape, x.dtype)
        return self.act.inputs[name]


def _pixels(x: Node) -> _Images | None:
    """Returns the bytes that the images `x` are a multiple of, if there are any."""
    moves = []
    while x.operator in ("Reshape", "Transpose"):
        moves.append(x)
        x = x.inputs[0]
    if x.operator != "Mul" or [inner.operator for inner in x.inputs] != ["Cast", "Constant"]:
        return None
    levels = x.inputs[0].inputs[0]
    scale = x.inputs[1]
    if levels.dtype != np.uint8 or scale.shape:
        return None
    for move in reversed(moves):
        order = move.attributes.get("perm")
        levels = nodes.transposed(levels, order) if order else nodes.reshaped(levels, move.shape)
    envs, *shape = levels.shape
    rows = np.linspace(0, envs - 1, min(envs, _MEASURED_ENVS)).round()
    sample = node("Gather", [levels, integers(rows)], [len(rows), *shape], np.uint8)
    floats = _apply("Mul", nodes.cast(sample, np.float32), scale)
    return _Images(levels, nodes.reshaped(scale, [1]), floats)


def _quantized(weight: Node) -> tuple[Node, Node]:
    """Returns weights [outputs, ...] in int8, and the scale of each output."""
    count = weight.shape[0]
    rows = [nodes.reshaped(weight, [count, math.prod(weight.shape[1:])]), integers([1])]
    high, low = (node(x, rows, [count], np.float32, keepdims=0) for x in ("ReduceMax", "ReduceMin"))
    largest = _apply("Max", high, _apply("Neg", low))
    scales = _apply("Max", _apply("Div", largest, _MAX_WEIGHT), _MIN_SCALE)
    operands = [weight, scales, constant(np.zeros(count), np.int8)]
    return node("QuantizeLinear", operands, weight.shape, np.int8, axis=0), scales


def _block_size(layer: Node) -> int:
    """Returns the convolution's stride if space-to-depth can replace it, and otherwise 1."""
    (size, other) = layer.attributes["strides"]
    kernel = layer.inputs[1].shape[2:]
    fits = size == other and not any(layer.attributes["pads"]) and not any(np.mod(kernel, size))
    return size if fits else 1


def _space_to_depth(x: Node, size: int) -> Node:
    """Turns [N, C, H, W] into [N, H / size, W / size, size * C * size], and drops any remainder.

    A strided convolution over few channels becomes a plain one over many, which is twice as fast.
    Each transposition moves one axis, since ONNX Runtime is much slower at moving several.
    """
    count, channels, height, width = *x.shape[:2], x.shape[2] // size, x.shape[3] // size
    x = nodes.sliced(x, [0] * 4, [count, channels, height * size, width * size])
    x = nodes.reshaped(x, [count, channels, height, size * width * size])
    x = nodes.transposed(x, [0, 2, 1, 3])
    x = nodes.reshaped(x, [count, height, channels * size, width * size])
    x = nodes.transposed(x, [0, 1, 3, 2])
    return nodes.reshaped(x, [count, height, width, size * channels * size])


def _channels_last(images: Node) -> Node:
    return nodes.transposed(images, [0, 2, 3, 1])


def _channels_first(images: Node) -> Node:
    return nodes.transposed(images, [0, 3, 1, 2])


def _apply(operator: str, x: Node, *others: Node | float) -> Node:
    """Applies an elementwise operator whose result has the shape and dtype of `x`."""
    operands = [y if isinstance(y, Node) else constant(y, x.dtype) for y in others]
    return node(operator, [x, *operands], x.shape, x.dtype)
