"""An algorithm in one file: advantage-weighted regression (Peng et al. 2019), with no replay."""

from pronk.algorithms.interface import Algorithm
from pronk.algorithms.losses import actor_critic_loss, gae
from pronk.config.algo import ActorCriticConfig
from pronk.config.section import Positive


class Awr(Algorithm):
    """Imitates the actors' actions, each weighted by the exponential of its advantage."""

    traceable = True

    class Config(ActorCriticConfig):
        temperature: Positive = 1.0
        """A lower temperature puts more of the weight on the best actions."""
        most_weight: Positive = 20.0
        """The largest weight that one action can have."""

    def loss(self, batch, trained_steps):
        unroll = self.network.unroll(batch)
        targets, advantages = gae(self.config, batch, unroll.values, unroll.next_values)
        weights = (advantages / self.config.temperature).exp().clamp(max=self.config.most_weight)
        log_probs = unroll.policy.log_prob(batch.actions)
        return actor_critic_loss(
            self.config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=weights * log_probs,
            targets=targets,
            log_rhos=log_probs - batch.log_probs,
            weight_mean=batch.mean(weights),  # Any other scalar goes to the logs.
        )
