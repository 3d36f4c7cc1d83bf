"""IMPALA (Espeholt et al. 2018): an actor-critic whose lagging data V-trace corrects."""

import torch
from torch import Tensor

from pronk.algorithms.interface import Loss
from pronk.batch import Batch
from pronk.config.algo import ImpalaConfig
from pronk.config.model import ModelConfig
from pronk.config.schedule import value_at
from pronk.models.actor_critic import ActorCritic
from pronk.returns import vtrace
from pronk.spaces import Spaces


class Impala:
    """The loss of the paper's section 4.2, as a mean over steps."""

    def __init__(self, config: ImpalaConfig, model: ModelConfig, spaces: Spaces) -> None:
        self._config = config
        self.network = ActorCritic(model, spaces)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        config = self._config
        policy, values, next_values = self.network.unroll(batch)
        log_probs = policy.log_prob(batch.actions)
        log_rhos = log_probs.detach() - batch.log_probs
        rhos = log_rhos.exp()
        targets, advantages = vtrace(
            log_rhos=log_rhos,
            rewards=batch.rewards,
            values=values,
            next_values=next_values,
            discounts=config.gamma * ~batch.terminated,
            episode_ends=batch.terminated | batch.truncated,
            lambda_=config.trace_lambda,
            clip_rho=config.clip_rho,
            clip_pg_rho=config.clip_pg_rho,
            clip_c=config.clip_c,
        )
        if config.normalize_advantages:
            advantages = _standardized(advantages, rhos.clamp(max=config.clip_pg_rho), batch)

        policy_loss = -batch.mean(log_probs * advantages)
        value_loss = batch.mean(((values - targets) / self.network.value_scale.deviation).square())
        entropy = batch.mean(policy.entropy())
        entropy_weight = value_at(config.entropy_weight, trained_steps)
        total = policy_loss + config.value_weight * value_loss - entropy_weight * entropy
        if (overshoot := policy.overshoot()) is not None:
            total = total + config.bounds_weight * batch.mean(overshoot)

        with torch.no_grad():
            unexplained = batch.variance(targets - values) / (batch.variance(targets) + 1e-12)
            diagnostics = {
                "policy_loss": policy_loss,
                "value_loss": value_loss,
                "entropy": entropy,
                # From the actors' policy to this one; unbiased, and never negative.
                "kl": batch.mean(rhos - 1 - log_rhos),
                # The margin keeps rounding error on fresh data from counting as clipping.
                "rho_clipped": batch.mean((rhos > config.clip_rho + 1e-4).float()),
                "explained_variance": (1 - unexplained).clamp(min=-1),
            }
        return Loss(total, targets, diagnostics)


def _standardized(advantages: Tensor, weights: Tensor, batch: Batch) -> Tensor:
    """Centres and scales advantages that already carry the importance `weights`.

    The baseline must carry them too. A plain mean, taken from weighted advantages, punishes each
    action for having grown less likely, and that feeds on itself until the policy collapses.
    """
    baseline = batch.mean(advantages) / (batch.mean(weights) + 1e-8)
    centred = advantages - weights * baseline
    return centred / (batch.mean(centred.square()).sqrt() + 1e-8)
