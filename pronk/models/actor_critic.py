"""A policy and a value function, on a shared trunk or on separate ones."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from pronk.config.model import ModelConfig
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.spaces import MASK, Spaces
from pronk.data.tensors import Tensors
from pronk.models.distributions import Joint
from pronk.models.policy_network import PolicyNetwork
from pronk.models.privileged import PrivilegedMixer, privileged_spaces
from pronk.models.trunk import Trunk
from pronk.models.value_scale import ValueScale


class Unroll(NamedTuple):
    """The network's outputs for a batch of T steps of B environments."""

    policy: Joint
    """The action distribution at each step. Its `log_prob`, `entropy` and `kl` return [T, B]."""
    values: Tensor
    """[T, B]: the value of observation t, in the units of the batch's rewards."""
    next_values: Tensor
    """[T, B]: the value of observation t + 1, without gradients."""
    parameters: Tensor
    """[T, B, P]: the logits and Gaussian means from which `policy` was built."""
    value_deviation: Tensor
    """The running standard deviation of the value targets, which scales value errors.

    It is a scalar, and 1 unless `model.normalize_values` is set. With several tasks it is [B].
    """


class ActorCritic(PolicyNetwork):
    """The default network: a policy with a value function beside it.

    With several tasks, the value head has a normalised output for each. The policy is never told
    its task.
    """

    has_values_by_task = True

    def __init__(self, config: ModelConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self._tasks = tasks = spaces.env.tasks if self.has_values_by_task else 1
        self.value_trunk = None if config.shared else Trunk(config, self.inputs, "value_")
        self.value_head = self.trunk.head(config.value_layers, tasks, gain=0.1)
        self.value_scale = ValueScale((tasks,) if tasks > 1 else ())
        self.state_shapes |= (self.value_trunk or self.trunk).state_shapes
        self._normalize_values = config.normalize_values
        self.value_state = None
        if privileged := privileged_spaces(config, spaces):
            activation = self.trunk.encoder.activation
            self.value_state = PrivilegedMixer(config, privileged, self.trunk.width, activation)

    def policy(self, observations: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """Returns the parameters [B, P] of `distribution` for one step, and the next state."""
        inputs = self.inputs.forward(observations)
        features, after = self.trunk.step(inputs, state)
        if state and self.value_trunk:  # The learner needs the value trunk's state too.
            after |= self.value_trunk.step(inputs, state)[1]
        return self._parameters_of(features, observations.get(MASK)), after

    def value(self, observations: Tensors, state: Tensors) -> Tensor | None:
        """Returns the value [B] of each observation, or [B, tasks] if there are several.

        A critic that reads more than the policy does has no value for the policy's observation.
        """
        if self.value_state:
            return None
        features, _ = (self.value_trunk or self.trunk).step(self.inputs(observations), state)
        return self._values(features)

    def unroll(self, batch: Batch) -> Unroll:
        """Runs the network over a batch, starting from the recurrent state that the actors had.

        A truncated episode's final observation comes before the reset, so its value is computed
        with that episode's recurrent state.
        """
        trunk_inputs = self._trunk_inputs(batch)
        features, last_features = self.trunk.unroll(*trunk_inputs)
        value_features, last_features = (
            self.value_trunk.unroll(*trunk_inputs)
            if self.value_trunk
            else (features, last_features)
        )
        if self.value_state:
            mixed = self.value_state.mixed
            value_features = mixed(value_features, batch.observations, slice(None, -1))
            last_features = mixed(last_features, batch.observations, slice(-1, None)).detach()
        values = self._values(value_features)
        with torch.no_grad():
            next_values = torch.cat([values[1:], self._values(last_features)])
        parameters = self._masked_parameters(features, batch)
        policy = self.distribution(parameters)
        deviation = self.value_scale.deviation
        if self._tasks > 1:
            own = batch.tasks.view(1, -1, 1)
            values, next_values = (x.take_along_dim(own, 2)[..., 0] for x in (values, next_values))
            deviation = deviation[batch.tasks]
        return Unroll(policy, values, next_values, parameters, deviation)

    def observe_inputs(self, observations: Tensors, valid: Tensor, ends: Tensor) -> None:
        super().observe_inputs(observations, valid, ends)
        if self.value_state:
            self.value_state.inputs.observe(observations, valid, ends)

    def observe_reward_size(self, size: Tensor) -> None:
        self.value_scale.reward_size.copy_(size)

    def observe_targets(self, targets: Tensor, batch: Batch) -> None:
        """Updates the value normalisation from `targets`, if `model.normalize_values` is set.

        With several tasks, it is always updated.
        """
        if self._tasks > 1:
            self._observe_by_task(targets, batch)
        elif self._normalize_values:
            scale = self.value_scale
            targets = scale.mean + scale.bounded(targets - scale.mean)
            scale.follow(*batch.moments(targets), *self._value_outputs())

    def _observe_by_task(self, targets: Tensor, batch: Batch) -> None:
        scale = self.value_scale
        tasks = torch.arange(self._tasks, device=targets.device)
        counted = batch.valid.unsqueeze(-1) & (batch.tasks.unsqueeze(-1) == tasks)
        errors = scale.bounded(targets.unsqueeze(-1) - scale.mean).where(counted, 0.0)
        sums = torch.stack([counted, errors, errors.square()]).sum((1, 2))
        count, total, squares = ranks.total(sums) if batch.share else sums
        shift = total / count.clamp(min=1)
        variance = (squares / count.clamp(min=1) - shift.square()).clamp(min=0)
        scale.follow(scale.mean + shift, variance, *self._value_outputs(), present=count > 0)

    def _value_outputs(self) -> tuple[nn.Linear, ...]:
        return (cast(nn.Linear, self.value_head.output),)

    def _values(self, features: Tensor) -> Tensor:
        values: Tensor = self.value_scale(self.value_head(features))
        return values.squeeze(-1)
