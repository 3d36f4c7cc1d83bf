"""Behaviour cloning (Pomerleau 1988), which learns to take the actions that were logged."""

import torch

from pronk.algorithms.bc_config import BcConfig
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.losses import actor_critic_loss, gae
from pronk.data.batch import Batch
from pronk.models.actor_critic import ActorCritic


class Bc(Algorithm[BcConfig]):
    """It also learns the logged policy's values, so that an actor-critic can go on from it."""

    Config = BcConfig
    network: ActorCritic

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        unroll = self.network.unroll(batch)
        targets, _ = gae(self.config, batch, unroll.values, unroll.next_values)
        log_probs = unroll.policy.log_prob(batch.actions)
        loss = actor_critic_loss(
            self.config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=log_probs,
            targets=targets,
            log_rhos=torch.zeros_like(log_probs),
        )
        del loss.diagnostics["kl"]  # The logged policy's probabilities are unknown.
        return loss
