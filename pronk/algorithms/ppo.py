"""PPO (Schulman et al. 2017), which also learns from batches that lag behind its weights.

With lag, the actors' policy is no longer the one that a batch's updates start from, and PPO's two
uses of it come apart (Hilton et al. 2021). V-trace corrects the values and advantages from the
actors' policy to the learner's, and the ratio is clipped around the learner's. Clipping around the
actors' would let the changes that have been made since use up the clip range.
"""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.losses import (
    actor_critic_loss,
    clipped_surrogate,
    corrected_targets,
    fraction,
    gae,
)
from pronk.algorithms.novelty import Novelty
from pronk.algorithms.ppo_config import PpoConfig
from pronk.config.run import Config as RunConfig
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors
from pronk.models.actor_critic import ActorCritic
from pronk.models.distributions import Joint

_MAX_KL_SCALE = 2.0**12
_MAX_PENALISED_LOG_RATIO = 3.0
_MAX_LOG_RATIO = 10.0
"""An old action can lie so far out in a Gaussian's tail that its ratio would overflow."""


class Ppo(Algorithm[PpoConfig]):
    """PPO with the clipped objective, the adaptive KL penalty, or both."""

    Config = PpoConfig
    fixed_methods = ("_extras",)
    network: ActorCritic
    kl_scale: Tensor
    """The adaptive factor on `algo.kl_weight`. It doubles or halves to approach `kl_target`."""
    divergences: Tensor
    """[2]: the sum of this rank's KL divergences in the current epoch, and their number."""

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.register_buffer("kl_scale", torch.ones(()))
        # A Gaussian's log_std is a parameter of this module, so the old policy needs a copy.
        self.old_distribution = copy.deepcopy(self.network.distribution).requires_grad_(False)
        self.register_buffer("divergences", torch.zeros(2), persistent=False)
        self.novelty = Novelty(self.network.inputs) if self.config.novelty_weight else None

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Computes advantages once, yields `algo.epochs` passes, and then adapts `kl_scale`."""
        if type(self) is Ppo:  # A subclass may read the observations itself.
            batch = batch._replace(observations=self.network.inputs.encoded(batch.observations))
        extras = self._extras(batch, self.scheduled("novelty_weight", trained_steps))
        batch = batch._replace(extras=batch.extras | extras)
        for _ in range(self.config.epochs):
            self.divergences.zero_()
            yield from self.one_pass(batch, random)
        target = self.config.kl_target
        if self.config.kl_weight and target:
            kl = torch.div(*ranks.total(self.divergences))
            self.kl_scale *= 2.0 ** ((kl > 1.5 * target).float() - (kl < target / 1.5).float())
            self.kl_scale.clamp_(1 / _MAX_KL_SCALE, _MAX_KL_SCALE)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        config = self.config
        old = batch.extras
        unroll = self.network.unroll(batch)
        log_probs = unroll.policy.log_prob(batch.actions)
        ratios = (log_probs - old["log_probs"]).clamp(max=_MAX_LOG_RATIO).exp()
        kl_weight = config.kl_weight * self.kl_scale
        gains = clipped_surrogate(ratios, old["advantages"], config.ratio_clip)
        log_rhos = log_probs - batch.log_probs
        if config.kl_weight:
            divergences = self._divergences(batch, unroll.policy, log_rhos)
            terms = torch.stack([divergences.detach(), batch.valid])
            self.divergences += terms.where(batch.valid, 0.0).sum((1, 2))
            gains = gains - kl_weight * divergences

        squared_errors = (unroll.values - old["targets"]).square()
        if config.value_clip:
            clip_range = config.value_clip * unroll.value_deviation
            clipped_values = unroll.values.clamp(
                old["values"] - clip_range, old["values"] + clip_range
            )
            squared_errors = squared_errors.maximum((clipped_values - old["targets"]).square())
        return actor_critic_loss(
            config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=gains,
            targets=old["targets"],
            log_rhos=log_rhos,
            squared_errors=squared_errors,
            ratio_clipped=fraction(batch, (ratios - 1).abs() > (config.ratio_clip or math.inf)),
            kl_weight=kl_weight,
        )

    def _divergences(self, batch: Batch, policy: Joint, log_rhos: Tensor) -> Tensor:
        """Returns the KL divergence [T, B] of `policy` from the actors' policy.

        With lag, only their actions show what that was. Holding the policy near it keeps the noise
        of several batches from adding up before any actor has tried the result.
        """
        if self.config.is_synchronous:
            old_policy: Joint = self.old_distribution(batch.extras["parameters"])
            return old_policy.kl(policy)
        return log_rhos.square().clamp(max=_MAX_PENALISED_LOG_RATIO**2) / 2

    @torch.no_grad()
    def _extras(self, batch: Batch, novelty_weight: Tensor) -> Tensors:
        """Returns the old policy's outputs, the targets and the advantages.

        The network runs one minibatch at a time, since a whole batch may not fit in memory.
        """
        self.old_distribution.load_state_dict(self.network.distribution.state_dict())
        unrolls = [self.network.unroll(x) for x in batch.pieces(self.config.minibatch_envs)]
        parameters, values, next_values = (
            torch.cat([getattr(unroll, name) for unroll in unrolls], dim=1)
            for name in ("parameters", "values", "next_values")
        )
        deviation = torch.cat([x.value_deviation.expand(x.values.shape[1]) for x in unrolls])
        if self.novelty:
            bonuses = novelty_weight * self.novelty(batch, self.network.inputs)
            batch = batch._replace(rewards=batch.rewards + bonuses)
        critic = values, next_values, deviation
        if self.config.is_synchronous:
            log_probs = batch.log_probs
            targets, advantages = gae(self.config, batch, *critic)
        else:
            log_probs = self.old_distribution(parameters).log_prob(batch.actions)
            log_rhos = log_probs - batch.log_probs
            targets, advantages = corrected_targets(self.config, batch, *critic, log_rhos)
        extras = {"values": values, "targets": targets, "advantages": advantages}
        return extras | {"parameters": parameters, "log_probs": log_probs}
