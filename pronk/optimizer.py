"""Adam, RMSProp and Muon over named parameters, with their state as named tensors.

Adam and RMSProp are torch's own, in functional form: `torch.optim.Optimizer` imports the
compiler, which would double the learner's start-up time.
"""

from collections.abc import Collection, Mapping
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from pronk.config.algo import AlgoConfig


class Optimizer:
    """Applies gradients by the rule that `algo.optimizer` names."""

    def __init__(
        self, config: AlgoConfig, parameters: Mapping[str, Tensor], hidden: Collection[str]
    ) -> None:
        """`hidden` names the hidden layers' weights: Muon takes those, and leaves Adam the rest."""
        self._config = config
        self._parameters = parameters
        self._by_muon = [n for n in parameters if config.optimizer == "muon" and n in hidden]
        self._others = [n for n in parameters if n not in self._by_muon]
        self.state: dict[str, Tensor] = {}
        for name, parameter in parameters.items():
            self.state[f"{name}.momentum"] = torch.zeros_like(parameter)
            if name in self._others:
                self.state[f"{name}.square"] = torch.zeros_like(parameter)
                self.state[f"{name}.step"] = parameter.new_zeros(())

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Applies each parameter's `grad`, which autograd lays out in memory as the parameter."""
        gradients = {name: cast(Tensor, p.grad) for name, p in self._parameters.items()}
        parameters = [self._parameters[name] for name in self._others]
        grads = [gradients[name] for name in self._others]
        momenta, squares, steps = (
            [self.state[f"{name}.{slot}"] for name in self._others]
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
        for name in self._by_muon:
            self._muon_step(name, gradients[name], lr)

    def _muon_step(self, name: str, gradient: Tensor, lr: float) -> None:
        """Nesterov momentum, orthogonalised, with a convolution's kernel flattened to a matrix.

        `torch.optim.Muon` takes no kernels, and works in bfloat16, which most CPUs only emulate.
        """
        muon = self._config.muon
        momentum = self.state[f"{name}.momentum"].lerp_(gradient, 1 - muon.momentum)
        direction = orthogonalize(gradient.lerp(momentum, muon.momentum).flatten(1))
        # At this scale the elements have a root mean square of 0.2, about as Adam's steps do.
        scale = 0.2 * max(direction.shape) ** 0.5
        self._parameters[name].sub_(direction.view_as(gradient), alpha=lr * muon.lr_scale * scale)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves a matrix's singular values to near 1, by five rounds of Newton-Schulz iteration.

    The quintic's coefficients are those published with Muon (Jordan et al. 2024).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
