"""The part of an algorithm that actors run: observations in, a distribution over actions out."""

import torch
from torch import Tensor, nn

from pronk.config.model import ModelConfig
from pronk.data.batch import Batch
from pronk.data.chunk import StateShapes
from pronk.data.spaces import MASK, Spaces
from pronk.data.tensors import Tensors
from pronk.models.actions import ActionLayout
from pronk.models.inputs import Inputs
from pronk.models.layers import hidden_weights
from pronk.models.trunk import Trunk


class PolicyNetwork(nn.Module):
    """A policy with no value function. It takes observations as the connectors give them."""

    squashes_actions = False
    """Whether Box actions pass through a tanh, with deviations that depend on the state."""
    reward_unit: Tensor
    """The raw reward that a reward of 1 in the loss stands for. Values are in this unit too."""
    task_units: Tensor | None
    """[tasks]: the same for each of several tasks, in which case `reward_unit` stays 1."""

    def __init__(self, config: ModelConfig, spaces: Spaces) -> None:
        super().__init__()
        self.inputs = Inputs(config, spaces)
        self.trunk = Trunk(config, self.inputs, "")
        self.distribution = ActionLayout(spaces, config.initial_log_std, self.squashes_actions)
        self.policy_head = self.trunk.head(config.policy_layers, self.distribution.width, gain=0.01)
        self.register_buffer("reward_unit", torch.ones(()))
        tasks = spaces.env.tasks
        self.register_buffer("task_units", torch.ones(tasks) if tasks > 1 else None)
        self.state_shapes = dict(self.trunk.state_shapes)
        """The shapes of one environment's recurrent state. It is empty without a core."""
        self.extra_shapes: StateShapes = {}
        """The shapes of what `record` adds to each step of a chunk."""

    def policy(self, observations: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """Returns the parameters [B, P] of `distribution` for one step, and the next state."""
        features, after = self.trunk.step(self.inputs.forward(observations), state)
        return self._parameters_of(features, observations.get(MASK)), after

    def value(self, observations: Tensors, state: Tensors) -> Tensor | None:
        """Returns the value [B] of each observation, if this network has a value function."""
        return None

    def raw_value(self, observations: Tensors, state: Tensors) -> Tensor | None:
        """Returns `value` in the environment's rewards: [B], or [B, tasks] if there are several."""
        values = self.value(observations, state)
        if values is None:
            return None
        if self.task_units is None:
            return values * self.reward_unit
        return values.view(values.shape[0], -1) * self.task_units

    def unroll_policy(self, batch: Batch) -> Tensor:
        """Returns the parameters [T, B, P] of `distribution` at each step of a batch."""
        features, _ = self.trunk.unroll(*self._trunk_inputs(batch))
        return self._masked_parameters(features, batch)

    def noise(self, places: Tensor, generator: torch.Generator | None) -> Tensor:
        """Returns noise [..., P]. Once it is added to the parameters, their mode is a sample.

        `places` [...] spreads a run's environments evenly from 0 to 1, for a policy that explores
        more in some than in others. A loaded policy's place is 1.
        """
        return self.distribution.noise(places.shape, generator)

    def record(
        self, parameters: Tensor, actions: Tensors, places: Tensor
    ) -> tuple[Tensor, Tensors]:
        """Returns the log-probabilities [T, N] of an actor's actions, and the chunk's extras."""
        return self.distribution(parameters).log_prob(actions), {}

    def observe_inputs(self, observations: Tensors, valid: Tensor, ends: Tensor) -> None:
        """Adds a batch to the statistics of the observations, as `Inputs.observe` does."""
        self.inputs.observe(observations, valid, ends)

    def observe_reward_size(self, size: Tensor) -> None:
        """A hook that receives the usual size of the loss's rewards before each batch's updates."""

    def observe_targets(self, targets: Tensor, batch: Batch) -> None:
        """A hook that receives the value targets [T, B] after each update."""

    def hidden_weights(self) -> list[str]:
        """The names of the parameters that Muon trains."""
        return hidden_weights(self)

    def value_only_parameters(self) -> list[str]:
        """The names of the parameters that `algo.value_lr_scale` applies to."""
        return [name for name, _ in self.named_parameters() if name.startswith("value_")]

    def _trunk_inputs(self, batch: Batch) -> tuple[Tensors, Tensors, Tensor, Tensors]:
        """The arguments of `Trunk.unroll` for a batch."""
        inputs = self.inputs({n: x[:-1].flatten(0, 1) for n, x in batch.observations.items()})
        last = self.inputs({name: x[-1] for name, x in batch.observations.items()})
        return inputs, last, batch.reset, {name: x[0] for name, x in batch.state.items()}

    def _masked_parameters(self, features: Tensor, batch: Batch) -> Tensor:
        mask = batch.observations[MASK][:-1] if MASK in batch.observations else None
        return self._parameters_of(features, mask)

    def _parameters_of(self, features: Tensor, mask: Tensor | None) -> Tensor:
        outputs = self.policy_head.forward(features)
        return outputs if mask is None else self.distribution.masked(outputs, mask)
