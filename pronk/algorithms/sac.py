"""SAC (Haarnoja et al. 2018), with a learned temperature, normalised critics and n-step returns."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.interface import Loss
from pronk.algorithms.replay.algorithm import LOGGED, ReplayAlgorithm
from pronk.algorithms.sac_config import SacConfig
from pronk.algorithms.sac_network import Critics, SacNetwork
from pronk.algorithms.shifts import shifted
from pronk.algorithms.target import SmoothTarget
from pronk.config.run import Config as RunConfig
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors


class Sac(ReplayAlgorithm[SacConfig]):
    """Trains the critics, the policy and the temperature in one step, on the sum of their losses.

    Each loss reaches only its own parameters, so several ranks need only one all-reduce.
    """

    Config = SacConfig
    network: SacNetwork
    has_terminated: Tensor
    """Whether any episode of the run has terminated, rather than being truncated."""

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.target = SmoothTarget(self.network, "value_critics", self.config.target_rate)
        self._target_entropy = self.config.target_entropy * self.network.action_size
        layouts = self.network.inputs.layouts
        self._shifted_parts = [name for name, x in layouts.items() if x.is_large_image]
        self.register_buffer("has_terminated", torch.tensor(False))

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> SacNetwork:
        assert isinstance(config.algo, SacConfig)
        return SacNetwork(config.algo, config.model, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        self.has_terminated |= ranks.total((batch.terminated & batch.valid).sum()) > 0
        return super().minibatches(batch, trained_steps, random)

    def prepared(self, drawn: Batch, random: np.random.Generator) -> Batch:
        """Adds the actions' noise and the images' shifts, which don't depend on the ranks."""
        generator = torch.Generator().manual_seed(int(random.integers(2**62)))
        extras = {"noise": self.network.distribution.noise((1, drawn.envs), generator)}
        if most := self.config.shift_pixels:
            shape = 1, drawn.envs, 2, 2
            extras["shifts"] = torch.randint(-most, most + 1, shape, generator=generator)
        if drawn.share:
            own = drawn.places if len(drawn.places) else slice(1)
            extras = {name: x[:, own] for name, x in extras.items()}
        extras = {name: x.to(drawn.valid.device, non_blocking=True) for name, x in extras.items()}
        return drawn._replace(extras=drawn.extras | extras)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        network, critics = self.network, self.network.value_critics
        noise = batch.extras["noise"][0]
        temperature = network.log_temperature.detach().exp()
        next_values = self._soft_values(batch, noise, temperature)
        targets = batch.rewards + batch.extras["discounts"] * next_values

        encoded, features = self._encoded(batch, 0, critics)
        scale = critics.first.scale
        values = torch.stack(critics(features, {n: x[0] for n, x in batch.actions.items()}))
        errors = values - targets
        weights = self.weights_of(batch, errors.mean(0, keepdim=True), scale)
        bounded = scale.bounded(errors.detach())  # This is a Huber loss with a wide square part.
        squares = (bounded * (2 * errors - bounded)).sum(0, keepdim=True) / scale.deviation.square()

        policy = network.sampled(encoded, noise)
        with critics.frozen():
            gains = self._combined(*critics(features.detach(), policy.mode()))
        value_loss, gain, entropy = batch.means(
            weights * squares, gains.unsqueeze(0), policy.entropy().unsqueeze(0)
        )
        policy_loss = -(gain + temperature * entropy)
        if LOGGED in batch.extras:
            # As in TD3+BC (Fujimoto and Gu 2021), the weight is relative to the size of the values.
            distances = batch.extras[LOGGED] * _distances(policy.mode(), batch.actions)
            distance, size = batch.means(distances, gains.detach().abs().unsqueeze(0))
            weight = self.scheduled("imitation_weight", trained_steps) * size.clamp(min=1)
            policy_loss = policy_loss + weight * distance
        temperature_loss = network.log_temperature * (entropy.detach() - self._target_entropy)

        with torch.no_grad():
            diagnostics = {
                "policy_loss": policy_loss,
                "value_loss": value_loss,
                "entropy": entropy,
                "temperature": temperature,
                "value_mean": batch.mean(values[:1]) * network.reward_unit,
                "explained_variance": batch.explained_variance(values[:1], targets),
            }
        return Loss(value_loss + policy_loss + temperature_loss, targets, diagnostics)

    def after_update(self, batch: Batch, loss: Loss) -> None:
        super().after_update(batch, loss)
        self.target.follow(self.network)

    def _encoded(self, batch: Batch, row: int, critics: Critics) -> tuple[Tensor, Tensor]:
        """Returns the policy's features, and those of `critics`, for one row of observations."""
        observations = {name: x[row] for name, x in batch.observations.items()}
        inputs = self.network.inputs(observations)
        if most := self.config.shift_pixels:
            offsets = batch.extras["shifts"][0, :, row]
            inputs |= {n: shifted(inputs[n], offsets, most) for n in self._shifted_parts}
        encoded = self.network.trunk.encoder.forward(inputs)
        return encoded, critics.features(observations, inputs, encoded)

    @torch.no_grad()
    def _soft_values(self, batch: Batch, noise: Tensor, temperature: Tensor) -> Tensor:
        """Returns the target critics' values [B] of the later observations, with the entropy bonus.

        The bonus is measured from the target entropy, so that once the policy has reached that, it
        neither pays nor charges for ending an episode.
        """
        critics = self.target.network.value_critics
        encoded, features = self._encoded(batch, 1, critics)
        policy = self.network.sampled(encoded, noise)
        values = self._combined(*critics(features, policy.mode()))
        bonus = temperature * (policy.entropy() - self._target_entropy)
        if self.config.hindsight:  # Until then, it would pay more to avoid a goal that ends it.
            bonus = bonus.masked_fill(self.has_terminated, 0.0)
        return values + bonus

    def _combined(self, first: Tensor, second: Tensor) -> Tensor:
        """Returns the lower of two values if episodes can terminate, and otherwise their mean.

        Where nothing can go fatally wrong, pessimism only slows exploration (Lee et al. 2025).
        Logged data always needs it, since no real step may correct an action's overrated value.
        """
        if self.logged:
            return first.minimum(second)
        return first.minimum(second).where(self.has_terminated, (first + second) / 2)


def _distances(chosen: Tensors, taken: Tensors) -> Tensor:
    """Returns the squared distances [1, B] between actions [B, ...] and [1, B, ...]."""
    differences = [(x - taken[name][0]).reshape(x.shape[0], -1) for name, x in chosen.items()]
    return torch.cat(differences, dim=1).square().sum(1).unsqueeze(0)
