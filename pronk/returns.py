"""Value targets and advantages from time-major trajectories."""

from typing import NamedTuple

import torch
from torch import Tensor


class VTrace(NamedTuple):
    """Value targets and advantages, without gradients."""

    targets: Tensor
    """[T, B]: the regression target of the value function at each step."""
    advantages: Tensor
    """[T, B]: the advantage of each action, already multiplied by its importance weight."""


class NStep(NamedTuple):
    """The terms of n-step targets, which are `rewards + discounts * value(observations[rows])`."""

    rewards: Tensor
    """[T, B]: the discounted sum of up to n rewards from each step on."""
    discounts: Tensor
    """[T, B]: the discount of the bootstrap value, which is 0 after a termination."""
    rows: Tensor
    """[T, B]: the time index of the observation to bootstrap from."""


@torch.no_grad()
def vtrace(
    *,
    log_rhos: Tensor,
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    discounts: Tensor,
    episode_ends: Tensor,
    lambda_: float = 1.0,
    clip_rho: float = 1.0,
    clip_pg_rho: float = 1.0,
    clip_c: float = 1.0,
) -> VTrace:
    """V-trace (Espeholt et al. 2018, "IMPALA", equation 1, remark 2 and section 4.2).

    The advantage is `rho * (r + discount * v' - value)`, where v' blends the next step's target
    and value by `lambda_`. That is the paper's at `lambda_=1`, and on-policy it is GAE(lambda).

    Args:
        log_rhos: [T, B] log of the target policy's probability over the behaviour policy's.
        rewards: [T, B] reward for each step.
        values: [T, B] value of the observation that each step started from.
        next_values: [T, B] value of the next observation, which is the final one at a truncation.
        discounts: [T, B] gamma, or 0 where the step terminated.
        episode_ends: [T, B] true where the step terminated or was truncated; cuts the trace.
        lambda_: scales the trace; lower has less variance and more bias.
        clip_rho: ceiling of the importance weight on each temporal difference.
        clip_pg_rho: ceiling of the importance weight on each advantage.
        clip_c: ceiling of the importance weights in the trace.
    """
    shapes = {
        "log_rhos": log_rhos.shape,
        "rewards": rewards.shape,
        "values": values.shape,
        "next_values": next_values.shape,
        "discounts": discounts.shape,
        "episode_ends": episode_ends.shape,
    }
    if len(set(shapes.values())) > 1 or values.ndim != 2:
        given = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise ValueError(f"vtrace needs tensors of one shape [T, B], but got {given}")

    rhos = log_rhos.exp()
    errors = torch.addcmul(rewards - values, discounts, next_values)
    trace_decay = (lambda_ * discounts).masked_fill(episode_ends.bool(), 0.0)
    corrections = discounted_sums(
        terms=rhos.clamp(max=clip_rho) * errors, factors=trace_decay * rhos.clamp(max=clip_c)
    )
    errors[:-1].addcmul_(trace_decay[:-1], corrections[1:])
    return VTrace(targets=values + corrections, advantages=rhos.clamp(max=clip_pg_rho) * errors)


def n_step(rewards: Tensor, discounts: Tensor, episode_ends: Tensor, steps: int) -> NStep:
    """Computes n-step returns over `steps` steps, or fewer where an episode or the unroll ends.

    The other arguments are [T, B] and mean the same as in `vtrace`.
    """
    rows = torch.arange(1, len(rewards) + 1, device=rewards.device)[:, None].expand_as(rewards)
    ahead = NStep(rewards.clone(), discounts.clone(), rows.clone())
    continues = ~episode_ends
    for k in range(1, min(steps, len(rewards))):
        continues = continues[:-1]
        ahead.rewards[:-k] += (ahead.discounts[:-k] * rewards[k:]).where(continues, 0.0)
        ahead.discounts[:-k] *= discounts[k:].where(continues, 1.0)
        ahead.rows[:-k] += continues
        continues = continues & ~episode_ends[k:]
    return ahead


def discounted_sums(*, terms: Tensor, factors: Tensor) -> Tensor:
    """Solves `sums[t] = terms[t] + factors[t] * sums[t + 1]`, with nothing after the last row.

    Each round doubles the number of terms that a row has summed, so T rows take log2(T) rounds.
    """
    sums = terms.clone()
    span = 1
    while span < len(sums):
        rows = len(sums) - span
        sums[:rows] += factors[:rows] * sums[span:]
        factors = factors[:-span] * factors[span:]
        span *= 2
    return sums
