"""IMPALA (Espeholt et al. 2018): an actor-critic that corrects for policy lag with V-trace."""

from pronk.algorithms.impala_config import ImpalaConfig
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.losses import actor_critic_loss, clipped_rhos, vtrace_targets
from pronk.data.batch import Batch
from pronk.models.actor_critic import ActorCritic


class Impala(Algorithm[ImpalaConfig]):
    """The loss of the paper's section 4.2, as a mean over steps."""

    Config = ImpalaConfig
    network: ActorCritic

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        unroll = self.network.unroll(batch)
        log_probs = unroll.policy.log_prob(batch.actions)
        log_rhos = log_probs.detach() - batch.log_probs
        targets, advantages = vtrace_targets(self.config, batch, unroll, log_rhos)
        return actor_critic_loss(
            self.config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=log_probs * advantages,
            targets=targets,
            log_rhos=log_rhos,
            rho_clipped=clipped_rhos(self.config, batch, log_rhos),
        )
