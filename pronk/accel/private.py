"""Every use of torch's private names, each with a fallback to public ones.

Any release of torch may rename these or change their arguments. So each is looked up only when it
is called. One that fails is reported once, and is not tried again.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

log = logging.getLogger(__name__)

# Torch raises these before it changes any tensor, so the fallback never repeats part of a step.
_CHANGED = AttributeError, TypeError
# `torch.ops` reports wrong arguments as a RuntimeError. Those that are used here change no tensor.
_CHANGED_OPERATOR = *_CHANGED, RuntimeError

_unusable: set[str] = set()


def _give_up(name: str, error: Exception) -> None:
    _unusable.add(name)
    log.warning(
        "%s doesn't work as expected in torch %s, so Pronk uses plain torch, which is slower (%s)",
        name,
        torch.__version__,
        str(error).partition("\n")[0],
    )


def for_each(method: str, tensors: Sequence[Tensor], *operands: Any, **settings: float) -> Any:
    """Calls a method of each tensor, in one kernel on a GPU, and returns any new tensors.

    An operand that is a list or a tuple has an item for each tensor.
    """
    name = f"_foreach_{method}"
    if name not in _unusable:
        try:
            return getattr(torch, name)(tensors, *operands, **settings)
        except _CHANGED as error:
            _give_up(name, error)
    results = []
    for i, tensor in enumerate(tensors):
        own = [x[i] if isinstance(x, list | tuple) else x for x in operands]
        results.append(getattr(tensor, method)(*own, **settings))
    return results


def adam_step(
    parameters: list[Tensor],
    gradients: list[Tensor],
    momenta: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    unless: Tensor | None,
) -> None:
    """Takes a step in place, unless that flag is true. `steps` must count this step already.

    `torch.optim.Adam` has the same kernel, but imports the compiler, which would double the
    learner's start-up time.
    """
    if "_fused_adam_" not in _unusable:
        try:
            torch._fused_adam_(
                parameters, gradients, momenta, squares, [], steps,
                lr=lr, beta1=beta1, beta2=beta2, eps=eps, weight_decay=0.0,
                amsgrad=False, maximize=False, found_inf=None if unless is None else unless.float(),
            )  # fmt: skip
            return
        except _CHANGED as error:
            _give_up("_fused_adam_", error)
    rows = zip(parameters, gradients, momenta, squares, steps, strict=True)
    for parameter, gradient, momentum, square, step in rows:
        new_momentum = momentum.lerp(gradient, 1 - beta1)
        new_square = square.lerp(gradient.square(), 1 - beta2)
        mean = new_momentum / (1 - beta1**step)
        deviation = (new_square / (1 - beta2**step)).sqrt()
        new_parameter = parameter - lr * mean / (deviation + eps)
        changes = (parameter, new_parameter), (momentum, new_momentum), (square, new_square)
        for old, new in changes:
            old.copy_(new if unless is None else old.where(unless, new))


def onednn_linear(given: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    """`functional.linear` by oneDNN, without gradients. The weight must be dense."""
    if "_linear_pointwise" not in _unusable:
        try:
            return torch.ops.mkldnn._linear_pointwise(given, weight, bias, "none", [], "")
        except _CHANGED_OPERATOR as error:
            # If this raises too, the arguments were at fault and not the kernel.
            result = functional.linear(given, weight, bias)
            _give_up("_linear_pointwise", error)
            return result
    return functional.linear(given, weight, bias)


def tanh_backward(gradient: Tensor, output: Tensor) -> Any:
    """Returns the gradient of a tanh's input, given that of its `output`."""
    if "tanh_backward" not in _unusable:
        try:
            return torch.ops.aten.tanh_backward(gradient, output)
        except _CHANGED_OPERATOR as error:
            _give_up("tanh_backward", error)
    return gradient * (1 - output.square())


def may_have_hooks(layer: nn.Module) -> bool:
    """Returns False only if calling `layer.forward` skips none of the layer's hooks."""
    if "the hooks of nn.Module" not in _unusable:
        try:
            return bool(
                layer._forward_pre_hooks
                or layer._forward_hooks
                or layer._backward_pre_hooks
                or layer._backward_hooks
            )
        except _CHANGED as error:
            _give_up("the hooks of nn.Module", error)
    return True


def cpu_has_bfloat16() -> bool:
    """Returns True only if the CPU is known to compute in bfloat16, rather than emulating it."""
    if "_is_avx512_bf16_supported" not in _unusable:
        try:
            return bool(torch.cpu._is_avx512_bf16_supported())
        except _CHANGED as error:
            _give_up("_is_avx512_bf16_supported", error)
    return False


class Operation(NamedTuple):
    """One of the primitive operations that torch's dispatcher runs."""

    function: Callable[..., Any]
    name: str
    is_view: bool
    is_random: bool


Handler = Callable[[Operation, Any, dict[str, Any]], Any]
"""Takes an operation with its positional and keyword arguments, and returns its result."""


def interceptor(handle: Handler) -> AbstractContextManager[Any]:
    """Returns a reusable context in which `handle` runs in place of each primitive operation.

    It has no fallback, so ask `can_intercept` first.
    """
    from torch.utils._python_dispatch import TorchDispatchMode

    composite = torch._C.DispatchKey.CompositeImplicitAutograd

    class Interceptor(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # Otherwise torch would import its compiler, which takes seconds.

        def __torch_dispatch__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            # Torch leaves composite operations whole when a handler calls them.
            if torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), composite):
                with self:
                    return function._op_dk(composite, *args, **kwargs)
            name = function.overloadpacket.__name__
            is_view = function.is_view or torch.Tag.inplace_view in function.tags
            is_random = torch.Tag.nondeterministic_seeded in function.tags
            operation = Operation(function, name, is_view or "unsafe_" in name, is_random)
            return handle(operation, args, kwargs)

    return Interceptor()  # type: ignore[no-untyped-call]


@cache
def can_intercept() -> bool:
    """Tries `interceptor` on an operation that needs all of its private names."""
    seen = []

    def note(operation: Operation, args: Any, kwargs: dict[str, Any]) -> Any:
        seen.append(operation.name)
        return operation.function(*args, **kwargs)

    try:
        # In inference mode, the composite `square` reaches the interceptor whole.
        with torch.inference_mode(), interceptor(note):
            torch.ones(1).square()
        if not seen:
            raise RuntimeError("it intercepts no operations")
    except Exception as error:  # No code of the caller's has run, so any error is torch's.
        _give_up("TorchDispatchMode", error)
        return False
    return True


def stop_allocating_to(pool: Any) -> None:
    """Tells CUDA's allocator that a recording has failed, or it would never reuse some blocks."""
    name = "_cuda_endAllocateToPool"
    try:
        with suppress(RuntimeError):  # torch has already told it.
            getattr(torch._C, name)(torch.cuda.current_device(), pool)
    except _CHANGED as error:
        _give_up(name, error)
