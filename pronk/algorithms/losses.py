"""The terms that the actor-critics' losses have in common."""

import torch
from torch import Tensor

from pronk.algorithms.impala_config import ImpalaConfig
from pronk.algorithms.interface import Loss
from pronk.config.algo import ActorCriticConfig
from pronk.data.batch import Batch
from pronk.models.actor_critic import Unroll
from pronk.returns import VTrace, vtrace


def gae(
    config: ActorCriticConfig,
    batch: Batch,
    values: Tensor,
    next_values: Tensor,
    value_deviation: Tensor | float = 1.0,
) -> VTrace:
    """GAE (Schulman et al. 2016), with targets of advantage plus value: V-trace on-policy.

    Advantages that are not standardised are given in units of `value_deviation`.
    """
    targets, advantages = _trace(config, batch, values, next_values, torch.zeros_like(values))
    if config.normalize_advantages:
        return VTrace(targets, _standardized(advantages, torch.ones_like(advantages), batch))
    return VTrace(targets, advantages / value_deviation)


def vtrace_targets(config: ImpalaConfig, batch: Batch, unroll: Unroll, log_rhos: Tensor) -> VTrace:
    """V-trace, for the policy whose probabilities are `exp(log_rhos)` times the actors'."""
    clips = {key: getattr(config, key) for key in ("clip_rho", "clip_pg_rho", "clip_c")}
    targets, advantages = _trace(
        config, batch, unroll.values, unroll.next_values, log_rhos, **clips
    )
    if config.normalize_advantages:
        weights = log_rhos.exp().clamp(max=config.clip_pg_rho)
        return VTrace(targets, _standardized(advantages, weights, batch))
    return VTrace(targets, advantages / unroll.value_deviation)


def clipped_surrogate(ratios: Tensor, advantages: Tensor, clip: float | None) -> Tensor:
    """Equation 7 of the PPO paper, for each step."""
    gains = ratios * advantages
    return gains if clip is None else gains.minimum(ratios.clamp(1 - clip, 1 + clip) * advantages)


def fraction(batch: Batch, flags: Tensor) -> Tensor:
    return batch.mean(flags.float())


def clipped_rhos(config: ImpalaConfig, batch: Batch, log_rhos: Tensor) -> Tensor:
    """Their share. The margin keeps rounding error on fresh data from counting."""
    return fraction(batch, log_rhos.exp() > config.clip_rho + 1e-4)


def actor_critic_loss(
    config: ActorCriticConfig,
    batch: Batch,
    unroll: Unroll,
    entropy_weight: Tensor | float,
    *,
    gains: Tensor,
    targets: Tensor,
    log_rhos: Tensor,
    squared_errors: Tensor | None = None,
    **diagnostics: Tensor,
) -> Loss:
    """Adds the value's, the entropy's and the bounds' terms to the policy's `gains` [T, B].

    `log_rhos` are from the actors' policy to this one, for the log. `squared_errors` are the
    value's, if they are not the plain ones from `targets`.
    """
    policy, values = unroll.policy, unroll.values
    if squared_errors is None:
        squared_errors = (values - targets).square()
    with torch.no_grad():
        divergences = log_rhos.expm1() - log_rhos  # Unbiased, and never negative.
    gain, squared_error, entropy, kl = batch.means(
        gains, squared_errors, policy.entropy(), divergences
    )
    policy_loss, value_loss = -gain, squared_error / unroll.value_deviation.square()
    total = policy_loss + config.value_weight * value_loss - entropy_weight * entropy
    if (overshoot := policy.overshoot()) is not None:
        total = total + config.bounds_weight * batch.mean(overshoot)

    with torch.no_grad():
        diagnostics |= {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": kl,
            "explained_variance": batch.explained_variance(values, targets),
        }
    return Loss(total, targets, diagnostics)


def _trace(
    config: ActorCriticConfig,
    batch: Batch,
    values: Tensor,
    next_values: Tensor,
    log_rhos: Tensor,
    **clips: float,
) -> VTrace:
    return vtrace(
        log_rhos=log_rhos,
        rewards=batch.rewards,
        values=values,
        next_values=next_values,
        discounts=config.gamma * ~batch.terminated,
        episode_ends=batch.terminated | batch.truncated,
        lambda_=config.trace_lambda,
        **clips,
    )


def _standardized(advantages: Tensor, weights: Tensor, batch: Batch) -> Tensor:
    """Centres and scales advantages that already carry the importance `weights`.

    The baseline must carry them too. A plain mean, taken from weighted advantages, punishes each
    action for having grown less likely, and that feeds on itself until the policy collapses.
    """
    advantage, weight = batch.means(advantages, weights)
    baseline = advantage / (weight + 1e-8)
    centred = advantages - weights * baseline
    return centred / (batch.mean(centred.square()).sqrt() + 1e-8)
