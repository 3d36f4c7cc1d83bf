"""A policy and a value function, on one trunk or on one each."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from pronk.config.model import ModelConfig
from pronk.data.batch import Batch
from pronk.data.chunk import StateShapes
from pronk.data.spaces import MASK, Spaces
from pronk.data.tensors import Tensors
from pronk.models.actions import ActionLayout
from pronk.models.distributions import Joint
from pronk.models.inputs import Inputs
from pronk.models.trunk import Trunk
from pronk.models.value_scale import ValueScale


class Unroll(NamedTuple):
    """What the network makes of T steps of B environments."""

    policy: Joint
    values: Tensor
    next_values: Tensor
    """Of observation t + 1, without gradients."""
    parameters: Tensor
    """Of `policy`."""
    value_deviation: Tensor
    """The unit in which the value's errors count."""


class ActorCritic(nn.Module):
    """Takes observations as the connectors give them. Its state is empty without a core."""

    reward_unit: Tensor
    """The raw reward that 1 in the loss's rewards, and so in the values, stands for."""

    def __init__(self, config: ModelConfig, spaces: Spaces) -> None:
        super().__init__()
        self.inputs = Inputs(config, spaces)
        self.trunk = Trunk(config, self.inputs, "")
        self.value_trunk = None if config.shared else Trunk(config, self.inputs, "value_")
        self.distribution = ActionLayout(spaces, config.initial_log_std)
        self.policy_head = self.trunk.head(config.policy_layers, self.distribution.width, gain=0.01)
        self.value_head = self.trunk.head(config.value_layers, 1, gain=0.1)
        self.value_scale = ValueScale()
        self.register_buffer("reward_unit", torch.ones(()))
        self.state_shapes = {
            **self.trunk.state_shapes,
            **(self.value_trunk or self.trunk).state_shapes,
        }
        self.extra_shapes: StateShapes = {}
        self._normalize_values = config.normalize_values

    def policy(self, observations: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """The parameters [B, P] of each observation's `distribution`, and the next state."""
        inputs = self.inputs.forward(observations)
        features, after = self.trunk.step(inputs, state)
        if state and self.value_trunk:  # The learner will need the value's state too.
            after |= self.value_trunk.step(inputs, state)[1]
        return self._parameters_of(features, observations.get(MASK)), after

    def value(self, observations: Tensors, state: Tensors) -> Tensor:
        """The value [B] of each observation."""
        features, _ = (self.value_trunk or self.trunk).step(self.inputs(observations), state)
        return self._values(features)

    def noise(self, places: Tensor, generator: torch.Generator | None) -> Tensor:
        """[..., P]: added to parameters, it makes their mode the action to take.

        `places` [...] are from 0 to 1, one for each environment and spread evenly over a run's, for
        a policy that explores more in some. A loaded policy's is 1.
        """
        return self.distribution.noise(places.shape, generator)

    def record(
        self, parameters: Tensor, actions: Tensors, places: Tensor
    ) -> tuple[Tensor, Tensors]:
        """For an actor's chunk: the log-probabilities [T, N] of its actions, and its extras."""
        return self.distribution(parameters).log_prob(actions), {}

    def unroll(self, batch: Batch) -> Unroll:
        """A truncation's final observation comes before the reset, so it is valued with memory."""
        inputs = self.inputs({n: x[:-1].flatten(0, 1) for n, x in batch.observations.items()})
        last = self.inputs({name: x[-1] for name, x in batch.observations.items()})
        given = inputs, last, batch.reset, {name: x[0] for name, x in batch.state.items()}
        features, beyond = self.trunk.unroll(*given)
        valued, beyond = self.value_trunk.unroll(*given) if self.value_trunk else (features, beyond)
        values = self._values(valued)
        with torch.no_grad():
            next_values = torch.cat([values[1:], self._values(beyond)])
        mask = batch.observations[MASK][:-1] if MASK in batch.observations else None
        parameters = self._parameters_of(features, mask)
        policy, deviation = self.distribution(parameters), self.value_scale.deviation
        return Unroll(policy, values, next_values, parameters, deviation)

    def observe_targets(self, targets: Tensor, batch: Batch) -> None:
        """Lets the value's scale follow an update's targets, if the config asks for that."""
        if self._normalize_values:
            scale = self.value_scale
            targets = scale.mean + scale.bounded(targets - scale.mean)
            moments = batch.mean(targets), batch.variance(targets)
            scale.follow(*moments, *self._value_outputs())

    def hidden_weights(self) -> list[str]:
        """The names of all matrices and kernels but the output layers'."""
        return [
            f"{name}.weight"
            for name, module in self.named_modules()
            if isinstance(module, nn.Linear | nn.Conv2d) and not name.endswith("head.output")
        ]

    def value_only_parameters(self) -> list[str]:
        """The names of those that the policy doesn't use."""
        return [name for name, _ in self.named_parameters() if name.startswith("value_")]

    def _value_outputs(self) -> tuple[nn.Linear, ...]:
        return (cast(nn.Linear, self.value_head.output),)

    def _parameters_of(self, features: Tensor, mask: Tensor | None) -> Tensor:
        outputs = self.policy_head.forward(features)
        return outputs if mask is None else self.distribution.masked(outputs, mask)

    def _values(self, features: Tensor) -> Tensor:
        values: Tensor = self.value_scale(self.value_head(features))
        return values.squeeze(-1)
