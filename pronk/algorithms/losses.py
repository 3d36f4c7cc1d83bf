"""Building blocks for actor-critic losses: advantages, PPO's surrogate and the combined loss."""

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
    """Returns value targets and advantages [T, B] by GAE (Schulman et al. 2016).

    GAE is V-trace with all importance ratios equal to 1. The advantages are divided by
    `value_deviation`, and then standardised if `algo.normalize_advantages` is set.
    """
    targets, advantages = _vtrace_on_batch(
        config, batch, values, next_values, torch.zeros_like(values)
    )
    advantages = advantages / value_deviation
    if config.normalize_advantages:
        advantages = _standardized(advantages, torch.ones_like(advantages), batch)
    return VTrace(targets, advantages)


def vtrace_targets(config: ImpalaConfig, batch: Batch, unroll: Unroll, log_rhos: Tensor) -> VTrace:
    """Returns value targets and advantages [T, B] by V-trace, which corrects for policy lag.

    `log_rhos` [T, B] are the log importance ratios: each action's log-probability under the policy
    being evaluated, minus `batch.log_probs`. The advantages are scaled as in `gae`.
    """
    values = unroll.values, unroll.next_values, unroll.value_deviation
    return corrected_targets(config, batch, *values, log_rhos)


def corrected_targets(
    config: ImpalaConfig,
    batch: Batch,
    values: Tensor,
    next_values: Tensor,
    value_deviation: Tensor,
    log_rhos: Tensor,
) -> VTrace:
    """Like `vtrace_targets`, for values that are not those of one `Unroll`."""
    clips = {key: getattr(config, key) for key in ("clip_rho", "clip_pg_rho", "clip_c")}
    targets, advantages = _vtrace_on_batch(config, batch, values, next_values, log_rhos, **clips)
    advantages = advantages / value_deviation
    if config.normalize_advantages:
        advantages = _standardized(advantages, log_rhos.exp().clamp(max=config.clip_pg_rho), batch)
    return VTrace(targets, advantages)


def clipped_surrogate(ratios: Tensor, advantages: Tensor, clip: float | None) -> Tensor:
    """Returns PPO's clipped objective (the paper's equation 7) for each step, to be maximised."""
    gains = ratios * advantages
    return gains if clip is None else gains.minimum(ratios.clamp(1 - clip, 1 + clip) * advantages)


def fraction(batch: Batch, flags: Tensor) -> Tensor:
    """Returns the fraction of valid steps at which `flags` [T, B] is true."""
    return batch.mean(flags.float())


def clipped_rhos(config: ImpalaConfig, batch: Batch, log_rhos: Tensor) -> Tensor:
    """Returns the fraction of steps whose importance ratio V-trace clips.

    The small margin keeps rounding error on on-policy data from being counted.
    """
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
    """Combines a policy objective with the value loss and the entropy bonus.

    The total is `-mean(gains) + value_weight * value_loss - entropy_weight * entropy`. With Box
    actions, it also penalises action means that lie outside the bounds.

    Args:
        config: the `algo` section, which has the value and bounds weights.
        batch: the minibatch.
        unroll: the network's outputs on that minibatch.
        entropy_weight: the current weight of the entropy bonus.
        gains: [T, B] policy objective to maximise, such as `log_probs * advantages`.
        targets: [T, B] targets of the value function.
        log_rhos: [T, B] log of this policy's probability over the actor's, for the `kl` metric.
        squared_errors: [T, B] replacement for `(values - targets) ** 2`, as for value clipping.
        **diagnostics: more scalars to log, by name.
    """
    policy, values = unroll.policy, unroll.values
    if squared_errors is None:
        squared_errors = (values - targets).square()
    with torch.no_grad():
        divergences = log_rhos.expm1() - log_rhos  # An unbiased, non-negative KL estimate.
    gain, value_loss, entropy, kl = batch.means(
        gains, squared_errors / unroll.value_deviation.square(), policy.entropy(), divergences
    )
    policy_loss = -gain
    total = policy_loss + config.value_weight * value_loss - entropy_weight * entropy
    overshoot = policy.overshoot()
    if overshoot is not None:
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


def _vtrace_on_batch(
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
    """Centres and scales advantages that are already multiplied by the importance `weights`.

    The baseline must be weighted too. Subtracting a plain mean would penalise each action for
    having become less likely, and that feedback can collapse the policy.
    """
    # Float64 is precise enough to get the variance from sums, which takes only one all-reduce.
    a, w = advantages.double(), weights.double()
    mean_a, mean_w, aa, aw, ww = batch.with_local_means(False).means(a, w, a * a, a * w, w * w)
    baseline = mean_a / mean_w.clamp(min=1e-30)
    variance = aa - 2 * baseline * aw + baseline.square() * ww
    # If the advantages are all equal, what is left is rounding, which must not be scaled up.
    variance = variance.maximum(aa * 1e-8)
    return ((a - w * baseline) / (variance.sqrt() + 1e-8)).to(advantages.dtype)
