"""Adam, RMSProp and Muon, with their state as named tensors that a checkpoint can hold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from pronk.accel.private import adam_step, for_each
from pronk.accel.recording import known_false, run_unrecorded
from pronk.config.algo import AlgoConfig
from pronk.data import ranks
from pronk.models.layers import hidden_weights
from pronk.models.policy_network import PolicyNetwork

_SLOTS = "momentum", "square", "step"
_NEWTON_SCHULZ_STEPS = 5
_MIN_SIZE_FOR_BFLOAT16 = 2**16
"""On a CPU, Muon gains little from bfloat16 on a smaller matrix, and loses on a narrow one."""


@torch.no_grad()
def flatten(tensors: Sequence[Tensor]) -> Tensor:
    """Returns a new flat buffer, of which the dense `tensors` become views with the same layout."""
    flat = tensors[0].new_empty(sum(tensor.numel() for tensor in tensors))
    start = 0
    for tensor in tensors:
        tensor.data = flat.as_strided(tensor.shape, tensor.stride(), start).copy_(tensor)
        start += tensor.numel()
    return flat


class Loss(NamedTuple):
    """What an algorithm computes from one minibatch."""

    total: Tensor
    """The scalar to minimise."""
    value_targets: Tensor | None
    """[T, B]: the value function's targets, which `model.normalize_values` needs, or None."""
    diagnostics: dict[str, Tensor]
    """Scalars for the log, by name."""

    def scalars(self) -> Tensor:
        """Returns the diagnostics and then the total as one tensor. Plain numbers are allowed."""
        given = [*self.diagnostics.values(), self.total]
        return torch.stack(
            [x if torch.is_tensor(x) else self.total.new_full((), x) for x in given]
        ).detach()


class _Group(NamedTuple):
    """The tensors of the parameters that take elementwise steps at one learning rate."""

    names: list[str]
    parameters: list[Tensor]
    momenta: list[Tensor]
    squares: list[Tensor]
    steps: list[Tensor]
    gradients: list[Tensor] | None = None
    """The flat buffer of their gradients, if there is one."""


class Optimizer:
    """Trains one module's parameters by the rule that `algo.optimizer` names."""

    def __init__(
        self,
        config: AlgoConfig,
        parameters: Mapping[str, Tensor],
        lr: Tensor,
        hidden: Collection[str] = (),
        value_only: Collection[str] = (),
        muon_dtype: torch.dtype = torch.float32,
    ) -> None:
        """`lr` is read at each step, so a schedule can change it in place.

        With Muon, only the parameters named in `hidden` use it, and the rest use Adam. Those named
        in `value_only` have their learning rate multiplied by `algo.value_lr_scale`.
        """
        self.norm_name = "grad_norm"
        """The name of the gradient's norm in the diagnostics."""
        self._config = config
        self._parameters = parameters
        self._lr = lr
        self._muon_dtype = muon_dtype
        self._scales = {n: config.value_lr_scale if n in value_only else 1.0 for n in parameters}
        self._muon_names = [n for n in parameters if config.optimizer == "muon" and n in hidden]
        self._flat_gradient: Tensor | None = None
        self._gradient_views: list[Tensor] = []
        names_by_lr_scale: dict[float, list[str]] = {}
        self.state: dict[str, Tensor] = {}
        for name, parameter in parameters.items():
            self.state[f"{name}.momentum"] = torch.zeros_like(parameter)
            if name not in self._muon_names:
                names_by_lr_scale.setdefault(self._scales[name], []).append(name)
                self.state[f"{name}.square"] = torch.zeros_like(parameter)
                self.state[f"{name}.step"] = parameter.new_zeros(())
        self._groups = {
            scale: _Group(
                names,
                [parameters[name] for name in names],
                *([self.state[f"{name}.{slot}"] for name in names] for slot in _SLOTS),
            )
            for scale, names in names_by_lr_scale.items()
        }

    @classmethod
    def for_module(
        cls, config: AlgoConfig, module: nn.Module, lr: Tensor, muon_dtype: torch.dtype
    ) -> Self:
        """Makes an optimizer for all the trainable parameters of `module`."""
        parameters = {name: x for name, x in module.named_parameters() if x.requires_grad}
        if isinstance(module, PolicyNetwork):
            hidden, value_only = module.hidden_weights(), module.value_only_parameters()
        else:
            hidden = hidden_weights(module)
            value_only = []
        return cls(config, parameters, lr, hidden, value_only, muon_dtype)

    def use_flat_buffers(self) -> None:
        """Moves the parameters, gradients and state into flat buffers, for fewer, larger kernels.

        The parameters must have one dtype, and must never be replaced.
        """
        groups = self._groups
        order = [*(name for group in groups.values() for name in group.names), *self._muon_names]
        self._parameters = {name: self._parameters[name] for name in order}
        self._gradient_views = [torch.zeros_like(x) for x in self._parameters.values()]
        self._flat_gradient = rest = flatten(self._gradient_views)
        for scale, (names, *columns, steps, _) in groups.items():
            parameters, momenta, squares = map(flatten, columns)
            gradients, rest = rest.tensor_split([len(parameters)])
            self.state |= {f"{name}.step": steps[0] for name in names}
            groups[scale] = _Group(
                names, [parameters], [momenta], [squares], steps[:1], [gradients]
            )

    def minimize(self, loss: Loss, weight: Tensor | None = None) -> Loss:
        """Takes one gradient step on `loss.total`, with one all-reduce if there are several ranks.

        Returns the detached loss, averaged over the ranks by their `weight`, with the gradient norm
        added to its diagnostics. The step is skipped if the loss or the gradient is not finite.
        """
        gradients = self._differentiate(loss.total)
        scalars = loss.scalars()
        ranks.average([*gradients, scalars], weight)
        *values, total = scalars.unbind()
        norm = self._clip(gradients)
        is_spoiled = ~(total + norm).isfinite()
        if known_false(is_spoiled):
            self.step()
        else:
            self.step(unless=is_spoiled)
        diagnostics = dict(zip(loss.diagnostics, values, strict=True))
        return Loss(total, loss.value_targets, {self.norm_name: norm, **diagnostics})

    @torch.no_grad()
    def step(self, unless: Tensor | None = None) -> None:
        """Updates each parameter from its `grad`, which has the parameter's memory layout.

        If the flag `unless` is true, nothing changes. The host never reads it.
        """
        small = [x for x in self._muon_names if _is_small(self._parameters[x])]
        for name in small:  # Python's share of these steps is large, so a graph includes them.
            self._muon_step(name, unless)
        large = [x for x in self._muon_names if x not in small]
        run_unrecorded(partial(self._step_in_torch, large, unless))

    @torch.no_grad()
    def _step_in_torch(self, muon_names: list[str], unless: Tensor | None) -> None:
        rule = self._rmsprop_step if self._config.optimizer == "rmsprop" else self._adam_step
        for scale, group in self._groups.items():
            gradients = group.gradients or [cast(Tensor, x.grad) for x in group.parameters]
            rule(group, gradients, self._lr if scale == 1 else self._lr * scale, unless)
        for name in muon_names:
            self._muon_step(name, unless)

    def _differentiate(self, loss: Tensor) -> list[Tensor]:
        """Sets each parameter's `grad`, and returns them all. Unused parameters get zeros."""
        parameters = list(self._parameters.values())
        for parameter in parameters:
            parameter.grad = None
        loss.backward()
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        if self._flat_gradient is None:
            return [cast(Tensor, parameter.grad) for parameter in parameters]
        for parameter, view in zip(parameters, self._gradient_views, strict=True):
            parameter.grad = view.copy_(cast(Tensor, parameter.grad))
        return [self._flat_gradient]

    def _clip(self, gradients: list[Tensor]) -> Tensor:
        """Clips the gradients in place, and returns their norm before clipping.

        torch's `clip_grad_norm_` takes twice as long on a small network.
        """
        flat, limit = self._flat_gradient, self._config.max_grad_norm
        if flat is None:
            norm: Tensor = torch.stack(for_each("norm", gradients)).norm()
        else:
            norm = flat.dot(flat).sqrt()
        if limit:
            factor = (limit / (norm + 1e-6)).clamp(max=1)
            if flat is None:
                for_each("mul_", gradients, factor)
            else:
                flat.mul_(factor)
        return norm

    def _adam_step(
        self, group: _Group, gradients: list[Tensor], lr: Tensor, unless: Tensor | None
    ) -> None:
        _count_step(group, unless)
        adam = self._config.adam
        adam_step(
            group.parameters, gradients, group.momenta, group.squares, group.steps,
            lr=lr, beta1=adam.beta1, beta2=adam.beta2, eps=adam.eps, unless=unless,
        )  # fmt: skip

    def _rmsprop_step(
        self, group: _Group, gradients: list[Tensor], lr: Tensor, unless: Tensor | None
    ) -> None:
        """On a CPU, torch's RMSProp doesn't take the learning rate as a tensor."""
        _count_step(group, unless)
        rms, momenta, squares = self._config.rmsprop, group.momenta, group.squares
        decay, momentum = lr.new_full((), rms.decay), lr.new_full((), rms.momentum)
        if unless is not None:
            gradients = [gradient.masked_fill(unless, 0) for gradient in gradients]
            decay, momentum = decay.masked_fill(unless, 1), momentum.masked_fill(unless, 1)
            lr = lr.masked_fill(unless, 0)
        for_each("mul_", squares, decay)
        for_each("addcmul_", squares, gradients, gradients, value=1 - rms.decay)
        roots = for_each("sqrt", squares)
        for_each("add_", roots, rms.eps)
        for_each("mul_", momenta, momentum)
        for_each("addcdiv_", momenta, gradients, roots)
        for_each("sub_", group.parameters, for_each("mul", momenta, lr))

    def _muon_step(self, name: str, unless: Tensor | None) -> None:
        """Nesterov momentum, orthogonalised, with a convolution's kernel flattened to a matrix.

        `torch.optim.Muon` takes no kernels, and always works in bfloat16, which many CPUs emulate.
        """
        muon = self._config.muon
        parameter = self._parameters[name]
        lr = self._lr
        gradient = cast(Tensor, parameter.grad)
        momentum = self.state[f"{name}.momentum"]
        if unless is not None:
            gradient = momentum.where(unless, gradient)
            lr = lr.masked_fill(unless, 0)
        momentum.lerp_(gradient, 1 - muon.momentum)
        nesterov = gradient.lerp(momentum, muon.momentum).flatten(1)
        if not _is_small(parameter):
            nesterov = nesterov.to(self._muon_dtype)
        direction = orthogonalize(nesterov)
        # At this scale the elements have a root mean square of 0.2, about as Adam's steps do.
        scale = 0.2 * max(direction.shape) ** 0.5 * muon.lr_scale * self._scales[name]
        parameter.addcmul_(direction.view_as(gradient), lr, value=-scale)


def _is_small(parameter: Tensor) -> bool:
    return parameter.is_cpu and parameter.numel() < _MIN_SIZE_FOR_BFLOAT16


def _count_step(group: _Group, unless: Tensor | None) -> None:
    if unless is None:
        for_each("add_", group.steps, 1)
    else:
        for_each("add_", group.steps, [(~unless).float()] * len(group.steps))


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves a matrix's singular values to near 1, by Newton-Schulz iteration.

    The quintic's coefficients are those published with Muon (Jordan et al. 2024).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if matrix.shape[1] > 2 * len(matrix) and matrix.dtype == torch.float32:
        # Iterating on the small Gram matrix is much cheaper, but bfloat16 is too coarse for it.
        gram = matrix @ matrix.T
        product = torch.eye(len(matrix), device=matrix.device)
        for _ in range(_NEWTON_SCHULZ_STEPS):
            apply = _newton_schulz_step(gram)
            gram = apply(apply(gram).T)
            product = apply(product)
        return product @ matrix
    for _ in range(_NEWTON_SCHULZ_STEPS):
        matrix = _newton_schulz_step(matrix @ matrix.T)(matrix)
    return matrix


def _newton_schulz_step(gram: Tensor) -> Callable[[Tensor], Tensor]:
    """Returns the linear map that one iteration applies to a matrix M, given `gram` = M @ M.T."""
    polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    return lambda x: torch.addmm(x, polynomial, x, beta=3.4445)
