"""A user's algorithm with every method that the manual lets one override."""

import torch

from pronk.algorithms.impala import Impala
from pronk.algorithms.impala_config import ImpalaConfig
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.losses import actor_critic_loss, clipped_rhos, fraction, vtrace_targets
from pronk.algorithms.target import Target
from pronk.config.schedule import Schedule, value_at
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.models.actor_critic import ActorCritic


class Network(ActorCritic):
    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        self.extra = torch.nn.Parameter(torch.zeros(()))


class EveryHook(Algorithm):
    class Config(ImpalaConfig):
        anchor_weight: Schedule = ((0, 0.1), (10_000, 0.0))

    def __init__(self, config, spaces: Spaces):
        super().__init__(config, spaces)
        self.target = Target(self.network, 3)
        self.register_buffer("updates", torch.zeros(()))

    @classmethod
    def make_network(cls, config, spaces):
        return Network(config.model, spaces)

    def minibatches(self, batch, trained_steps, random):
        yield from self.one_pass(batch, random)
        yield batch

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        unroll = self.network.unroll(batch)
        log_probs = unroll.policy.log_prob(batch.actions)
        log_rhos = log_probs.detach() - batch.log_probs
        targets, advantages = vtrace_targets(self.config, batch, unroll, log_rhos)
        loss = actor_critic_loss(
            self.config,
            batch,
            unroll,
            self.scheduled("entropy_weight", trained_steps),
            gains=log_probs * advantages,
            targets=targets,
            log_rhos=log_rhos,
            rho_clipped=clipped_rhos(self.config, batch, log_rhos),
            gained=fraction(batch, advantages > 0),
        )
        weight = value_at(self.config.anchor_weight, trained_steps) if trained_steps > 0 else 0.0
        anchor = batch.mean(self.target.network.unroll(batch).policy.kl(unroll.policy))
        total = loss.total + weight * anchor + (self.network.extra - 1).square()
        return Loss(total, loss.value_targets, loss.diagnostics)

    def after_update(self, batch, loss):
        super().after_update(batch, loss)
        self.updates += ranks.count()
        self.target.follow(self.network)


class Warmup(Impala):
    """It treats `trained_steps` as the int that it is."""

    def loss(self, batch, trained_steps):
        assert type(trained_steps) is int
        loss = super().loss(batch, trained_steps)
        return loss._replace(total=loss.total * min(1, trained_steps / 100))
