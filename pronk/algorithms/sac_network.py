"""SAC's network: a squashed Gaussian policy, two critics and the temperature."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn

from pronk.accel.layers import Chain
from pronk.algorithms.sac_config import SacConfig
from pronk.config.model import Activation, ModelConfig
from pronk.data.batch import Batch
from pronk.data.goals import hindsight_shapes
from pronk.data.spaces import Spaces, has_bounded_actions
from pronk.data.tensors import Tensors
from pronk.errors import InputError
from pronk.models.actions import held_noise
from pronk.models.distributions import Joint
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.layers import dense, orthogonal
from pronk.models.policy_network import PolicyNetwork
from pronk.models.privileged import PrivilegedEncoder, privileged_spaces
from pronk.models.value_scale import ValueScale

_USUAL_CRITIC_LAYERS = 128, 128


class Critic(nn.Module):
    """Maps features and actions [B, F] to values [B].

    Layer normalisation bounds its values at actions that it hasn't seen (Ball et al. 2023), which
    lets it learn at a high rate and with a target that follows closely.
    """

    def __init__(self, widths: Sequence[int], activation: Activation) -> None:
        super().__init__()
        self.head = Chain(*dense(widths, activation, layer_norm=True))
        self.scale = ValueScale()
        self.head.add_module("output", orthogonal(nn.Linear(widths[-1], 1), gain=0.1))

    def forward(self, given: Tensor) -> Tensor:
        return self.scale.forward(self.head.forward(given)).squeeze(-1)


class Critics(nn.Module):
    """Two critics. An encoder of their own has no dense layers, so actions join the inputs."""

    def __init__(
        self,
        model: ModelConfig,
        spaces: Spaces,
        inputs: Inputs,
        action_size: int,
        shared_width: int | None,
    ) -> None:
        """`shared_width` is that of the policy's encoder, if they read that one."""
        super().__init__()
        self.encoder = None
        if shared_width is None:
            self.encoder = Encoder(model.model_copy(update={"layers": ()}), inputs)
            width = self.encoder.width + action_size
        else:
            width = shared_width + action_size
        self.privileged = None
        if privileged := privileged_spaces(model, spaces):
            self.privileged = PrivilegedEncoder(model, privileged)
            width += self.privileged.width
        widths = [width, *(model.value_layers or _USUAL_CRITIC_LAYERS)]
        self.first, self.second = (Critic(widths, model.activation or "relu") for _ in range(2))

    def features(self, observations: Tensors, inputs: Tensors, encoded: Tensor) -> Tensor:
        """Takes `observations` [B, ...], with the policy's `inputs` of them and their features."""
        features = self.encoder.forward(inputs) if self.encoder else encoded
        if not self.privileged:
            return features
        return torch.cat([features, self.privileged.forward(observations)], 1)

    def forward(self, features: Tensor, actions: Tensors) -> tuple[Tensor, Tensor]:
        """Returns each critic's values [B] of `actions`, given the `features`."""
        joined = torch.cat([features, *(x.reshape(x.shape[0], -1) for x in actions.values())], 1)
        return self.first.forward(joined), self.second.forward(joined)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Lets gradients pass through the critics to the actions without training the critics."""
        parameters = [*self.first.parameters(), *self.second.parameters()]
        for parameter in parameters:
            parameter.requires_grad_(False)
        try:
            yield
        finally:
            for parameter in parameters:
                parameter.requires_grad_(True)


class SacNetwork(PolicyNetwork):
    """Actors run only the policy. The critics are here so that a saved policy has values too."""

    squashes_actions = True
    is_learned: Tensor
    """[P]: 0 for those of the distribution's parameters that are left for the noise, else 1."""

    def __init__(self, config: SacConfig, model: ModelConfig, spaces: Spaces) -> None:
        if not has_bounded_actions(spaces):
            raise InputError(
                f"sac needs actions that are Boxes with finite bounds, and not "
                f"{spaces.env.action}; use ppo, or an action connector"
            )
        if model.core.name != "none":
            raise InputError(
                "sac replays single steps, so it can't train a recurrent core; set "
                "model.core=none, and try the frame_stack connector"
            )
        super().__init__(model, spaces)
        sizes = [math.prod(x.shape or ()) for x in spaces.actions.values()]
        self.action_size = sum(sizes)
        shared_width = self.trunk.width if config.shared_encoder else None
        self.value_critics = Critics(model, spaces, self.inputs, self.action_size, shared_width)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.initial_temperature)))
        is_learned = torch.cat([torch.arange(3 * size) < 2 * size for size in sizes])
        self.register_buffer("is_learned", is_learned.float(), persistent=False)
        self.extra_shapes = hindsight_shapes(spaces) if config.hindsight else {}
        self._hold_steps, self._normalize_values = config.noise_hold_steps, model.normalize_values

    def sampled(self, encoded: Tensor, noise: Tensor | float) -> Joint:
        """Returns the distribution at the encoder's output. Its mode is the sample for `noise`."""
        features = encoded if self.value_critics.encoder else encoded.detach()
        return self.distribution.forward(self._parameters_of(features, None) + noise)

    def value(self, observations: Tensors, state: Tensors) -> Tensor | None:
        """Returns the lower critic's value of the likeliest action, unless they read more parts."""
        critics = self.value_critics
        if critics.privileged:
            return None
        inputs = self.inputs.forward(observations)
        encoded = self.trunk.encoder.forward(inputs)
        features = critics.features(observations, inputs, encoded)
        return torch.minimum(*critics(features, self.sampled(encoded, 0.0).mode()))

    def noise(self, places: Tensor, generator: torch.Generator | None) -> Tensor:
        return held_noise(super().noise(places, generator), places, self._hold_steps, generator)

    def observe_inputs(self, observations: Tensors, valid: Tensor, ends: Tensor) -> None:
        super().observe_inputs(observations, valid, ends)
        if self.value_critics.privileged:
            self.value_critics.privileged.inputs.observe(observations, valid, ends)

    def observe_reward_size(self, size: Tensor) -> None:
        self.value_critics.first.scale.reward_size.copy_(size)

    def observe_targets(self, targets: Tensor, batch: Batch) -> None:
        if self._normalize_values:
            critics = self.value_critics.first, self.value_critics.second
            scale = critics[0].scale
            moments = batch.moments(scale.mean + scale.bounded(targets - scale.mean))
            for critic in critics:
                critic.scale.follow(*moments, cast(nn.Linear, critic.head.output))

    def _parameters_of(self, features: Tensor, mask: Tensor | None) -> Tensor:
        return super()._parameters_of(features, mask) * self.is_learned
