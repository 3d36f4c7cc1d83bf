"""Older names of the functions in losses.py, kept for compatibility. New code should use those."""

from torch import Tensor

from pronk.algorithms import losses
from pronk.algorithms.interface import Loss
from pronk.algorithms.losses import clipped_rhos, clipped_surrogate, gae
from pronk.algorithms.losses import fraction as share
from pronk.algorithms.losses import vtrace_targets as corrected
from pronk.config.algo import ActorCriticConfig
from pronk.config.schedule import value_at
from pronk.data.batch import Batch
from pronk.models.actor_critic import Unroll

__all__ = ["actor_critic_loss", "clipped_rhos", "clipped_surrogate", "corrected", "gae", "share"]


def actor_critic_loss(
    config: ActorCriticConfig, batch: Batch, unroll: Unroll, trained_steps: int, **terms: Tensor
) -> Loss:
    """Like `losses.actor_critic_loss`, with the step count in place of the entropy weight."""
    weight = value_at(config.entropy_weight, trained_steps)
    return losses.actor_critic_loss(config, batch, unroll, weight, **terms)
