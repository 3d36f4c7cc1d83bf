"""APPO, or IMPACT (Luo et al. 2020): PPO's clipped objective on off-policy, reused data."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch

from pronk.algorithms.appo_config import AppoConfig
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.losses import (
    actor_critic_loss,
    clipped_rhos,
    clipped_surrogate,
    fraction,
    vtrace_targets,
)
from pronk.algorithms.target import Target
from pronk.config.run import Config as RunConfig
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.models.actor_critic import ActorCritic


class Appo(Algorithm[AppoConfig]):
    """Asynchronous PPO with a target network.

    V-trace corrects from the actors' policy to the target network's policy, and the clipped
    objective keeps the trained policy near the target's.
    """

    Config = AppoConfig
    network: ActorCritic

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.target = Target(self.network, self.config.target_every_updates)
        self._recent: deque[Batch] = deque(maxlen=self.config.epochs)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Yields one pass over each of the last `algo.epochs` batches, including the new one."""
        self._recent.append(batch)
        for recent in self._recent:
            yield from self.one_pass(recent, random)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        config = self.config
        unroll = self.network.unroll(batch)
        with torch.no_grad():
            target = self.target.network.unroll(batch).policy
            target_log_rhos = target.log_prob(batch.actions) - batch.log_probs
        targets, advantages = vtrace_targets(config, batch, unroll, target_log_rhos)

        # Divide by the target's probability, floored at the actor's over `target_ratio_limit`.
        log_rhos = unroll.policy.log_prob(batch.actions) - batch.log_probs
        ratios = (log_rhos - target_log_rhos.clamp(min=-math.log(config.target_ratio_limit))).exp()
        gains = clipped_surrogate(ratios, advantages, config.ratio_clip)
        if config.kl_weight:
            gains = gains - config.kl_weight * target.kl(unroll.policy)
        return actor_critic_loss(
            config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=gains,
            targets=targets,
            log_rhos=log_rhos,
            rho_clipped=clipped_rhos(config, batch, target_log_rhos),
            ratio_clipped=fraction(batch, (ratios - 1).abs() > config.ratio_clip),
        )

    def after_update(self, batch: Batch, loss: Loss) -> None:
        super().after_update(batch, loss)
        self.target.follow(self.network)
