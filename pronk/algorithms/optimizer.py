"""Adam, RMSProp and Muon over named parameters, with their state as named tensors.

Adam and RMSProp are torch's own, in functional form: `torch.optim.Optimizer` imports the
compiler, which would double the learner's start-up time.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from pronk.config.algo import AlgoConfig

_ROUNDS = 5


class Optimizer:
    """Applies gradients by the rule that `algo.optimizer` names."""

    def __init__(
        self,
        config: AlgoConfig,
        parameters: Mapping[str, Tensor],
        hidden: Collection[str] = (),
        value_only: Collection[str] = (),
        muon_dtype: torch.dtype = torch.float32,
    ) -> None:
        """Muon takes the `hidden` layers' weights, and leaves Adam the rest."""
        self._config = config
        self._parameters = parameters
        self._muon_dtype = muon_dtype
        self._scales = {n: config.value_lr_scale if n in value_only else 1.0 for n in parameters}
        self._by_muon = [n for n in parameters if config.optimizer == "muon" and n in hidden]
        self._others: dict[float, list[str]] = {}
        self.state: dict[str, Tensor] = {}
        for name, parameter in parameters.items():
            self.state[f"{name}.momentum"] = torch.zeros_like(parameter)
            if name not in self._by_muon:
                self._others.setdefault(self._scales[name], []).append(name)
                self.state[f"{name}.square"] = torch.zeros_like(parameter)
                self.state[f"{name}.step"] = parameter.new_zeros(())

    def differentiate(self, loss: Tensor) -> list[Tensor]:
        """Sets each parameter's `grad`, to zeros for one that a user's module didn't use."""
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.backward()
        gradients = []
        for parameter in self._parameters.values():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        return gradients

    def clip(self) -> Tensor:
        """Returns the gradients' norm before it. torch's own takes twice as long on a small net."""
        gradients = [cast(Tensor, x.grad) for x in self._parameters.values()]
        norm: Tensor = torch.stack(torch._foreach_norm(gradients)).norm()
        if limit := self._config.max_grad_norm:
            torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))
        return norm

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Applies each parameter's `grad`, which autograd lays out in memory as the parameter."""
        gradients = {name: cast(Tensor, x.grad) for name, x in self._parameters.items()}
        for scale, names in self._others.items():
            self._plain_step(names, [gradients[name] for name in names], lr * scale)
        for name in self._by_muon:
            self._muon_step(name, gradients[name], lr * self._scales[name])

    def _plain_step(self, names: list[str], grads: list[Tensor], lr: float) -> None:
        parameters = [self._parameters[name] for name in names]
        momenta, squares, steps = (
            [self.state[f"{name}.{slot}"] for name in names]
            for slot in ("momentum", "square", "step")
        )
        common: dict[str, Any] = {"lr": lr, "weight_decay": 0.0, "maximize": False}
        if self._config.optimizer == "rmsprop":
            rms = self._config.rmsprop
            rmsprop(
                parameters, grads, squares, [], momenta, steps, foreach=True,
                alpha=rms.decay, momentum=rms.momentum, eps=rms.eps, centered=False, **common,
            )  # fmt: skip
        else:
            betas = self._config.adam
            adam(
                parameters, grads, momenta, squares, [], steps, fused=True,
                beta1=betas.beta1, beta2=betas.beta2, eps=betas.eps, amsgrad=False, **common,
            )  # fmt: skip

    def _muon_step(self, name: str, gradient: Tensor, lr: float) -> None:
        """Nesterov momentum, orthogonalised, with a convolution's kernel flattened to a matrix.

        `torch.optim.Muon` takes no kernels, and always works in bfloat16, which many CPUs emulate.
        """
        muon = self._config.muon
        momentum = self.state[f"{name}.momentum"].lerp_(gradient, 1 - muon.momentum)
        ahead = gradient.lerp(momentum, muon.momentum).flatten(1)
        direction = orthogonalize(ahead.to(self._muon_dtype))
        # At this scale the elements have a root mean square of 0.2, about as Adam's steps do.
        scale = 0.2 * max(direction.shape) ** 0.5
        self._parameters[name].sub_(direction.view_as(gradient), alpha=lr * muon.lr_scale * scale)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves a matrix's singular values to near 1, by Newton-Schulz iteration.

    The quintic's coefficients are those published with Muon (Jordan et al. 2024).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if matrix.shape[1] > 2 * len(matrix) and matrix.dtype == torch.float32:
        # Rounds on the small square cost a fraction as much, but need more bits than bfloat16 has.
        gram, product = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
        for _ in range(_ROUNDS):
            apply = _round(gram)
            gram, product = apply(apply(gram).T), apply(product)
        return product @ matrix
    for _ in range(_ROUNDS):
        matrix = _round(matrix @ matrix.T)(matrix)
    return matrix


def _round(gram: Tensor) -> Callable[[Tensor], Tensor]:
    """The linear map that one round applies to a matrix, from that matrix times its transpose."""
    polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    return lambda x: torch.addmm(x, polynomial, x, beta=3.4445)
