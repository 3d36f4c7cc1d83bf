"""R2D2's recurrent Q-network, and the rescaling of its values."""

import torch
from torch import Tensor

from pronk.algorithms.dqn_network import QNetwork
from pronk.algorithms.r2d2_config import R2d2Config
from pronk.algorithms.replay.sequences import BurnIn
from pronk.config.model import ModelConfig
from pronk.data.batch import Batch
from pronk.data.chunk import UNROLL_ID
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors

_EPSILON = 1e-3


class RecurrentQNetwork(QNetwork):
    """A Q-network that may have a core. Its heads give `squashed` values."""

    def __init__(self, config: R2d2Config, model: ModelConfig, spaces: Spaces) -> None:
        super().__init__(config, model, spaces)
        if config.burn_in and self.state_shapes:
            self.extra_shapes = {**self.extra_shapes, UNROLL_ID: (3,)}

    def policy(self, observations: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        inputs = self.inputs.forward(observations)
        features, after = self.trunk.step(inputs, state)
        value_features, more = (
            self.value_trunk.step(inputs, state) if self.value_trunk else (features, {})
        )
        quantiles = unsquashed(self._heads(features, value_features))
        return self.action_values(quantiles, observations), after | more

    def unroll_quantiles(self, batch: Batch) -> Tensor:
        """Returns the squashed quantiles [(T + 1) * B, actions, K] of replayed sequences."""
        inputs, last, reset, stored = self._trunk_inputs(batch)
        burn_in = BurnIn.of(batch)
        state = self._refreshed(stored, burn_in) if burn_in else stored
        features = [
            torch.cat(trunk.unroll(inputs, last, reset, state)).flatten(0, 1)
            for trunk in filter(None, (self.trunk, self.value_trunk))
        ]
        return self._heads(features[0], features[-1])

    @torch.no_grad()
    def _refreshed(self, stored: Tensors, burn_in: BurnIn) -> Tensors:
        """Returns the state that the present weights reach over the preceding unrolls."""
        inputs = self.inputs({name: x.flatten(0, 1) for name, x in burn_in.observations.items()})
        state: Tensors = {}
        for trunk in filter(None, (self.trunk, self.value_trunk)):
            state |= trunk.state_after(inputs, burn_in.reset, burn_in.state)
        return {
            name: x.where(burn_in.is_there.view(-1, *[1] * (x.ndim - 1)), stored[name])
            for name, x in state.items()
        }


def squashed(values: Tensor) -> Tensor:
    """Shrinks large values to about their square roots (Pohlen et al. 2018)."""
    return values / ((values.abs() + 1).sqrt() + 1) + _EPSILON * values


def unsquashed(values: Tensor) -> Tensor:
    """The inverse of `squashed`, in a form that subtracts no nearly equal numbers."""
    linear = 1 + 2 * _EPSILON
    gain = 2 / (linear + (linear**2 + 4 * _EPSILON * values.abs()).sqrt())
    return gain * values * (gain * values.abs() + 2)
