"""Adam, RMSProp and Muon, with their state as named tensors that a checkpoint can hold.

Adam is torch's own, in functional form: `torch.optim.Optimizer` imports the compiler, which would
double the learner's start-up time.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from pronk.config.algo import AlgoConfig
from pronk.data import ranks
from pronk.models.guard import known_false
from pronk.models.layers import hidden_weights
from pronk.models.policy_network import PolicyNetwork

_NEWTON_SCHULZ_STEPS = 5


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
        self._names_by_lr_scale: dict[float, list[str]] = {}
        self.state: dict[str, Tensor] = {}
        for name, parameter in parameters.items():
            self.state[f"{name}.momentum"] = torch.zeros_like(parameter)
            if name not in self._muon_names:
                self._names_by_lr_scale.setdefault(self._scales[name], []).append(name)
                self.state[f"{name}.square"] = torch.zeros_like(parameter)
                self.state[f"{name}.step"] = parameter.new_zeros(())

    @classmethod
    def for_module(
        cls, config: AlgoConfig, module: nn.Module, lr: Tensor, muon_dtype: torch.dtype
    ) -> Self:
        """Makes an optimizer for all the trainable parameters of `module`."""
        parameters = {name: x for name, x in module.named_parameters() if x.requires_grad}
        if isinstance(module, PolicyNetwork):
            hidden, value_only = module.hidden_weights(), module.value_only_parameters()
        else:
            hidden, value_only = hidden_weights(module), []
        return cls(config, parameters, lr, hidden, value_only, muon_dtype)

    def minimize(self, loss: Loss) -> Loss:
        """Takes one gradient step on `loss.total`, with one all-reduce if there are several ranks.

        Returns the detached loss, averaged over the ranks, with the gradient norm added to its
        diagnostics. On a CPU, the step is skipped if the loss or the gradient is not finite.
        """
        gradients = self._differentiate(loss.total)
        scalars = loss.scalars()
        ranks.average([*gradients, scalars])
        *values, total = scalars.unbind()
        norm = self._clip(gradients)
        if not known_false((total + norm).isfinite()):
            self.step()
        diagnostics = dict(zip(loss.diagnostics, values, strict=True))
        return Loss(total, loss.value_targets, {self.norm_name: norm, **diagnostics})

    @torch.no_grad()
    def step(self) -> None:
        """Updates each parameter from its `grad`, which has the parameter's memory layout."""
        gradients = {name: cast(Tensor, x.grad) for name, x in self._parameters.items()}
        for scale, names in self._names_by_lr_scale.items():
            self._elementwise_step(names, [gradients[name] for name in names], self._lr * scale)
        for name in self._muon_names:
            self._muon_step(name, gradients[name])

    def _differentiate(self, loss: Tensor) -> list[Tensor]:
        """Sets and returns each parameter's `grad`. Unused parameters get zeros."""
        parameters = list(self._parameters.values())
        for parameter in parameters:
            parameter.grad = None
        loss.backward()
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return [cast(Tensor, parameter.grad) for parameter in parameters]

    def _clip(self, gradients: list[Tensor]) -> Tensor:
        """Clips the gradients in place, and returns their norm before clipping.

        torch's `clip_grad_norm_` takes twice as long on a small network.
        """
        norm: Tensor = torch.stack(torch._foreach_norm(gradients)).norm()
        if limit := self._config.max_grad_norm:
            torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))
        return norm

    def _elementwise_step(self, names: list[str], grads: list[Tensor], lr: Tensor) -> None:
        parameters = [self._parameters[name] for name in names]
        momenta, squares, steps = (
            [self.state[f"{name}.{slot}"] for name in names]
            for slot in ("momentum", "square", "step")
        )
        if self._config.optimizer != "rmsprop":
            betas = self._config.adam
            adam(
                parameters, grads, momenta, squares, [], steps, fused=True, lr=lr,
                beta1=betas.beta1, beta2=betas.beta2, eps=betas.eps,
                amsgrad=False, weight_decay=0.0, maximize=False,
            )  # fmt: skip
            return
        # On a CPU, torch's RMSProp doesn't take the learning rate as a tensor.
        rms = self._config.rmsprop
        torch._foreach_add_(steps, 1)
        torch._foreach_mul_(squares, rms.decay)
        torch._foreach_addcmul_(squares, grads, grads, value=1 - rms.decay)
        torch._foreach_add_(roots := torch._foreach_sqrt(squares), rms.eps)
        torch._foreach_mul_(momenta, rms.momentum)
        torch._foreach_addcdiv_(momenta, grads, roots)
        torch._foreach_sub_(parameters, torch._foreach_mul(momenta, lr))

    def _muon_step(self, name: str, gradient: Tensor) -> None:
        """Nesterov momentum, orthogonalised, with a convolution's kernel flattened to a matrix.

        `torch.optim.Muon` takes no kernels, and always works in bfloat16, which many CPUs emulate.
        """
        muon = self._config.muon
        momentum = self.state[f"{name}.momentum"].lerp_(gradient, 1 - muon.momentum)
        nesterov = gradient.lerp(momentum, muon.momentum).flatten(1)
        direction = orthogonalize(nesterov.to(self._muon_dtype))
        # At this scale the elements have a root mean square of 0.2, about as Adam's steps do.
        scale = 0.2 * max(direction.shape) ** 0.5 * muon.lr_scale * self._scales[name]
        self._parameters[name].addcmul_(direction.view_as(gradient), self._lr, value=-scale)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves a matrix's singular values to near 1, by Newton-Schulz iteration.

    The quintic's coefficients are those published with Muon (Jordan et al. 2024).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if matrix.shape[1] > 2 * len(matrix) and matrix.dtype == torch.float32:
        # Iterating on the small Gram matrix is much cheaper, but bfloat16 is too coarse for it.
        gram, product = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
        for _ in range(_NEWTON_SCHULZ_STEPS):
            apply = _newton_schulz_step(gram)
            gram, product = apply(apply(gram).T), apply(product)
        return product @ matrix
    for _ in range(_NEWTON_SCHULZ_STEPS):
        matrix = _newton_schulz_step(matrix @ matrix.T)(matrix)
    return matrix


def _newton_schulz_step(gram: Tensor) -> Callable[[Tensor], Tensor]:
    """Returns the linear map that one iteration applies to a matrix M, given `gram` = M @ M.T."""
    polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    return lambda x: torch.addmm(x, polynomial, x, beta=3.4445)
