"""DQN's Q-network and its epsilon-greedy policy."""

from typing import cast

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from pronk.algorithms.dqn_config import DqnConfig
from pronk.config.model import ModelConfig
from pronk.data.goals import hindsight_shapes
from pronk.data.spaces import MASK, Spaces
from pronk.data.tensors import Tensors
from pronk.errors import InputError
from pronk.models.actions import ILLEGAL, held_noise
from pronk.models.actor_critic import ActorCritic
from pronk.models.sizes import critic_parts

# This is far above any Q-value, but too small to make an illegal action the best one.
_EXPLORING_BONUS = -ILLEGAL / 100


class QNetwork(ActorCritic):
    """A network whose policy parameters are Q-values. If dueling, it also uses the value head."""

    has_values_by_task = False  # The values choose the actions, and a policy isn't told its task.
    epsilon: Tensor
    """The exploration rate. The learner sets it, and it is published with the weights."""

    def __init__(self, config: DqnConfig, model: ModelConfig, spaces: Spaces) -> None:
        if [type(leaf) for leaf in spaces.actions.values()] != [Discrete]:
            raise InputError(
                f"{config.name} takes the best of a list of actions, so it needs one Discrete, and "
                f"not {spaces.env.action}; use another algorithm, or an action connector"
            )
        if hidden := critic_parts(model, spaces):
            raise InputError(
                f"{config.name} acts by its values, so no critic can see {hidden[0]!r} alone; use "
                "ppo, add that part to env.ignore_parts, or set model.critic_parts=[] to act on it"
            )
        super().__init__(model, spaces)
        self._config = config
        count = config.quantiles
        if count > 1:
            outputs = self.distribution.width * count
            self.policy_head = self.trunk.head(model.policy_layers, outputs, gain=0.01)
            self.value_head = self.trunk.head(model.value_layers, count, gain=0.1)
        self.register_buffer("epsilon", torch.ones(()))
        if config.actor_priorities:
            self.extra_shapes = {"action_value": (), "best_value": ()}
        if config.hindsight:
            self.extra_shapes = {**self.extra_shapes, **hindsight_shapes(spaces)}

    def quantiles(self, observations: Tensors) -> Tensor:
        """Returns the quantiles [B, actions, K] of each action's return. A lone one is its mean."""
        inputs = self.inputs.forward(observations)
        features, _ = self.trunk.step(inputs, {})
        if self._config.dueling and self.value_trunk:
            return self._heads(features, self.value_trunk.step(inputs, {})[0])
        return self._heads(features, features)

    def action_values(self, quantiles: Tensor, observations: Tensors) -> Tensor:
        """Returns the means [B, actions] of `quantiles`. Illegal actions get a very low value."""
        values = quantiles.mean(-1) if self._config.quantiles > 1 else quantiles.squeeze(-1)
        if MASK in observations:  # A final observation needs a value even with no legal action.
            mask = observations[MASK]
            values = self.distribution.masked(values, mask | ~mask.any(-1, keepdim=True))
        return values

    def policy(self, observations: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        return self.action_values(self.quantiles(observations), observations), {}

    def value(self, observations: Tensors, state: Tensors) -> Tensor:
        return self.policy(observations, state)[0].amax(-1)

    def noise(self, places: Tensor, generator: torch.Generator | None) -> Tensor:
        """Returns noise that makes a random legal action the best one, with probability epsilon."""
        explores = torch.rand(places.shape, generator=generator) < self._epsilons(places)
        bonuses = torch.rand(*places.shape, self.distribution.width, generator=generator)
        fresh = _EXPLORING_BONUS * bonuses * explores.unsqueeze(-1)
        return held_noise(fresh, places, self._config.noise_hold_steps, generator)

    def record(
        self, parameters: Tensor, actions: Tensors, places: Tensor
    ) -> tuple[Tensor, Tensors]:
        (taken,) = actions.values()
        epsilons = self._epsilons(places)
        best_values, best = parameters.max(-1)
        probabilities = epsilons / (parameters > ILLEGAL).sum(-1) + (1 - epsilons) * (taken == best)
        action_values = parameters.gather(-1, taken.unsqueeze(-1)).squeeze(-1)
        extras = {"action_value": action_values, "best_value": best_values}
        return probabilities.log(), extras if self._config.actor_priorities else {}

    def _heads(self, features: Tensor, value_features: Tensor) -> Tensor:
        outputs = self.policy_head.forward(features).unflatten(1, (-1, self._config.quantiles))
        if self._config.dueling:
            shared = self.value_head.forward(value_features).unsqueeze(1)
            outputs = shared + outputs - outputs.mean(1, keepdim=True)
        return self.value_scale.forward(outputs)

    def _value_outputs(self) -> tuple[nn.Linear, ...]:
        by_action = cast(nn.Linear, self.policy_head.output)
        return (*super()._value_outputs(), by_action) if self._config.dueling else (by_action,)

    def _epsilons(self, places: Tensor) -> Tensor:
        """Returns each environment's epsilon, spread out as in Ape-X (Horgan et al. 2018)."""
        return self.epsilon ** (1 + self._config.epsilon_spread * places)
