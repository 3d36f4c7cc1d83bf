"""A3C's loss (Mnih et al. 2016). Unlike in the paper, the learner computes the gradients."""

from pronk.algorithms.a3c_config import A3CConfig
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.losses import actor_critic_loss, gae
from pronk.data.batch import Batch
from pronk.models.actor_critic import ActorCritic


class A3C(Algorithm[A3CConfig]):
    """A policy gradient with GAE. Unlike IMPALA, it makes no correction for policy lag."""

    Config = A3CConfig
    network: ActorCritic

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        unroll = self.network.unroll(batch)
        log_probs = unroll.policy.log_prob(batch.actions)
        targets, advantages = gae(
            self.config, batch, unroll.values, unroll.next_values, unroll.value_deviation
        )
        return actor_critic_loss(
            self.config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=log_probs * advantages,
            targets=targets,
            log_rhos=log_probs.detach() - batch.log_probs,
        )
