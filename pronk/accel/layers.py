"""Layers that compute what torch's own do, but faster. Their parameters have the same names."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pronk.accel.changed_patches import convolve_changes
from pronk.accel.private import may_have_hooks, onednn_linear, tanh_backward
from pronk.accel.recording import is_eager

_MIN_SIZE_FOR_SIGMOID = 2**14
_MIN_OPERATIONS_FOR_ONEDNN = 2**24
_FLOATS_IN_CACHE = 2**21
ONEDNN_IS_FASTER = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


class Chain(nn.Sequential):
    """A faster `nn.Sequential`. It skips the overhead of `__call__` for layers without hooks."""

    def forward(self, given: Any) -> Tensor:
        for layer in self:
            given = layer(given) if may_have_hooks(layer) else layer.forward(given)
        return given  # type: ignore[no-any-return]


class Tanh(nn.Module):
    """A tanh that uses the sigmoid on large CPU batches, which takes less than half as long."""

    def forward(self, given: Tensor) -> Tensor:
        is_plain = given.is_cpu and given.dtype == torch.float32
        if is_plain and is_eager() and given.numel() >= _MIN_SIZE_FOR_SIGMOID:
            return _TanhBySigmoid.apply(given)  # type: ignore[no-untyped-call,no-any-return]
        return given.tanh()


class _TanhBySigmoid(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, given: Tensor) -> Tensor:
        result = given.mul(2).sigmoid_().mul_(2).sub_(1)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return tanh_backward(*gradients, *context.saved_tensors)


class WideLinear(nn.Linear):
    """An `nn.Linear` for inputs [B, F] that multiplies large float32 matrices with oneDNN.

    Torch gives these to MKL, which on AMD's processors uses AVX2 even where they have AVX-512.
    oneDNN takes half as long there.
    """

    def forward(self, given: Tensor) -> Tensor:
        if (
            ONEDNN_IS_FASTER
            and is_eager()
            and given.is_cpu
            and given.ndim == 2
            and len(given) * self.weight.numel() >= _MIN_OPERATIONS_FOR_ONEDNN
            and given.dtype == self.weight.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
        ):
            return _linear(given, self.weight, self.bias)
        return super().forward(given)


def _linear(given: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _OneDnnLinear.apply(given, weight, bias)  # type: ignore[no-untyped-call,no-any-return]


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, given: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        context.save_for_backward(given, weight)
        # The weight must be dense, which the gradient of a sum or of a slice is not.
        weight = weight if weight.T.is_contiguous() else weight.contiguous()
        return onednn_linear(given, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (gradient,) = gradients
        given, weight = context.saved_tensors
        of_given, of_weight, of_bias = context.needs_input_grad
        return (
            _linear(gradient, weight.T) if of_given else None,
            _linear(gradient.T, given.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


class StepwiseLinear:
    """A linear layer that is called once for each of `steps` inputs [columns, F], in order.

    Its weights get their gradient from one large product. Autograd would make a small one for each
    step, and then spend as long again on adding them up.
    """

    def __init__(self, weight: Tensor, bias: Tensor, steps: int, columns: int) -> None:
        self._weight = weight
        self._bias = bias
        self._inputs: list[Tensor] = []
        self._biases: tuple[Tensor, ...] = ()
        if torch.is_grad_enabled() and not torch.compiler.is_compiling():
            biases = _BiasOfEachStep.apply(weight, bias, (steps, columns), self._inputs)  # type: ignore[no-untyped-call]
            self._biases = biases.unbind()

    def __call__(self, given: Tensor) -> Tensor:
        if not self._biases:
            return functional.linear(given, self._weight, self._bias)
        bias = self._biases[len(self._inputs)]
        self._inputs.append(given.detach())
        return torch.addmm(bias, given, self._weight.detach().T)


class _BiasOfEachStep(torch.autograd.Function):
    """Repeats a bias. Its gradient is that of the layer's outputs, which gives the weights' too."""

    @staticmethod
    def forward(
        context: Any, weight: Tensor, bias: Tensor, shape: tuple[int, int], inputs: list[Tensor]
    ) -> Tensor:
        context.inputs = inputs  # They are added after this call.
        return bias.clone().expand(*shape, -1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        gradient = gradients[0].flatten(0, 1)
        return gradient.T @ torch.cat(context.inputs), gradient.sum(0), None, None


class Convolution(nn.Conv2d):
    """An `nn.Conv2d` that trains faster on a CPU, by space-to-depth along the width.

    Each `stride` neighbouring pixels become one pixel with all their channels, which the kernel
    then passes with a stride of 1. In channels-last order, that copies neither images nor weights.
    """

    def forward(self, images: Tensor) -> Tensor:
        stride = self.stride[1]
        if (
            stride == 1
            or not (torch.is_grad_enabled() and images.is_cpu)
            or not is_eager()
            or images.shape[3] % stride
            or self.kernel_size[1] % stride
            or any(self.padding)
        ):
            return super().forward(images)
        images = _columns_to_depth(images, stride)
        kernel = _columns_to_depth(self.weight, stride)
        return functional.conv2d(images, kernel, self.bias, (self.stride[0], 1))


def _columns_to_depth(images: Tensor, count: int) -> Tensor:
    """Turns [B, C, H, W] into [B, count * C, H, W / count]."""
    return torch.unflatten(images.movedim(1, 3), 2, (-1, count)).flatten(3).movedim(3, 1)


class InPieces(Chain):
    """A `Chain` that splits a large training batch on a CPU, so that activations stay in cache."""

    def forward(self, given: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and given.is_cpu) or given.numel() <= _FLOATS_IN_CACHE:
            return super().forward(given)
        pieces = given.split(max(1, _FLOATS_IN_CACHE // given[0].numel()))
        return torch.cat([Chain.forward(self, piece) for piece in pieces])


class PlainStack(InPieces):
    """Unpadded convolutions, each with its activation, and then a `FlattenImage`."""

    def forward(self, given: Tensor) -> Tensor:
        layers: list[Any] = [*self]
        # Hooks must see whole images, and may set the weights.
        if any(map(may_have_hooks, layers)):
            return super().forward(given)
        features = convolve_changes(given, layers[:-1:2], layers[1::2])
        return super().forward(given) if features is None else features


def summed_embeddings(rows: Tensor, table: Tensor) -> Tensor:
    """Looks up `rows` [..., K] in a `table` [R, F], and returns their sums [..., F]."""
    if not is_eager():  # ONNX would turn the faster form into a loop.
        return functional.embedding(rows, table).sum(-2)
    sums = functional.embedding_bag(rows.flatten(0, -2), table, mode="sum")
    return sums.view(*rows.shape[:-1], table.shape[1])
