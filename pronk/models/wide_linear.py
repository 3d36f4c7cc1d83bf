"""A dense layer that multiplies large float32 matrices with oneDNN.

torch gives these to MKL, which on AMD's processors uses AVX2 even where they have AVX-512. oneDNN
takes half as long there.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pronk.accel.tracer import is_tracing

_MIN_OPERATIONS = 2**24
_HAS_KERNELS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


class WideLinear(nn.Linear):
    """An `nn.Linear` for inputs [B, F] that is faster on large batches."""

    def forward(self, given: Tensor) -> Tensor:
        if (
            _HAS_KERNELS
            and not is_tracing()
            and given.is_cpu
            and given.ndim == 2
            and len(given) * self.weight.numel() >= _MIN_OPERATIONS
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
        return torch.ops.mkldnn._linear_pointwise(given, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (gradient,), (given, weight) = gradients, context.saved_tensors
        of_given, of_weight, of_bias = context.needs_input_grad
        return (
            _linear(gradient, weight.T) if of_given else None,
            _linear(gradient.T, given.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )
