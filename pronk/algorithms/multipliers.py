"""Holds `constraints` with Lagrange multipliers, which take each step's costs from its reward.

A multiplier follows its cost's excess as a PI controller does (Stooke et al. 2020). It works on a
logarithmic scale, with the excess divided by its own recent size, so no unit of cost needs tuning.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pronk.data.batch import Batch
from pronk.data.costs import COSTS
from pronk.data.tensors import Tensors

_INTEGRAL_GAIN = 0.04
"""The change of a multiplier's logarithm in a batch of the usual size, at a steady excess."""
_PROPORTIONAL_GAIN = 0.5
_LOWEST_LOG = -3.0
"""Here a multiplier is zero. At a logarithm of 0, a usual cost outweighs about one usual reward."""
_HIGHEST_LOG = 12.0
_REMEMBERED_BATCHES = 30
_REMEMBERED_EPISODES = 30
_MOST_MARGIN = 0.3
"""The aim is half the episodes' deviation below the limit, but within this share of the limit."""
_TINY = 1e-30


class _Mean(nn.Module):
    """A weighted mean that forgets."""

    total: Tensor
    weight: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("weight", torch.zeros(size, dtype=torch.float64))

    def add(self, total: Tensor, weight: Tensor, memories: Tensor | float) -> Tensor:
        """Forgets for that many `memories`, adds values by their sum, and returns the mean."""
        decay = torch.as_tensor(-memories).exp()
        self.total.mul_(decay).add_(total)
        self.weight.mul_(decay).add_(weight)
        return self.total / self.weight.clamp(min=_TINY)


class Multipliers(nn.Module):
    """Each tensor has an element for each constraint. It never reads a value in Python."""

    limits: Tensor
    integrals: Tensor
    weights: Tensor
    """What a unit of each cost takes from a reward of the loss."""

    def __init__(self, limits: Mapping[str, float]) -> None:
        super().__init__()
        self._keys = [*limits]
        count = len(limits)
        self.register_buffer("limits", torch.tensor([*limits.values()]), persistent=False)
        self.register_buffer("integrals", torch.full((count,), _LOWEST_LOG))
        self.register_buffer("weights", torch.zeros(count))
        self.lengths = _Mean(1)
        self.totals = _Mean(count)
        self.squared_totals = _Mean(count)
        self.excesses = _Mean(count)
        self.squared_excesses = _Mean(count)
        self.cost_sizes = _Mean(count)
        self.reward_sizes = _Mean(1)

    @torch.no_grad()
    def observe(self, batch: Batch, usual_batches: float) -> None:
        """Adapts to a new batch, which teaches the policy as much as that many usual ones.

        The cost of an episode is estimated from the batch's steps, since waiting for long episodes
        to end would make the multipliers swing.
        """
        count = len(self._keys)
        costs, totals, lengths = batch.extras[COSTS].double().split([count, count, 1], dim=2)
        rewards = batch.rewards.unsqueeze(2).double()
        terms = costs, costs.abs(), costs != 0, totals, totals**2, lengths, lengths > 0
        columns = torch.cat([*(x.double() for x in terms), rewards.abs()], dim=2)
        means = torch.stack(batch.means(*columns.unbind(2)))
        cost, cost_size, costly, total, squared_total = means[:-3].split(count)
        length, ends, reward_size = means[-3:].split(1)

        steps = batch.envs * len(batch.valid)
        by_episodes = ends * steps / _REMEMBERED_EPISODES
        length = self.lengths.add(length, ends, by_episodes)
        total = self.totals.add(total, ends, by_episodes)
        variance = self.squared_totals.add(squared_total, ends, by_episodes) - total**2
        margin = (variance.clamp(min=0).sqrt() / 2).minimum(_MOST_MARGIN * self.limits.abs())

        is_known = (length > 0).double()  # Some episode has ended.
        excess = is_known * (cost * length - (self.limits - margin))
        episodes = steps / length.clamp(min=1)
        memories = (episodes / _REMEMBERED_EPISODES).clamp(max=usual_batches / _REMEMBERED_BATCHES)
        size = self.squared_excesses.add(excess**2, is_known, memories).sqrt().clamp(min=_TINY)
        self.integrals += _INTEGRAL_GAIN * usual_batches * excess / size
        self.integrals.clamp_(_LOWEST_LOG, _HIGHEST_LOG)
        recent = self.excesses.add(excess, is_known, usual_batches / 4) / size

        logs = (self.integrals + _PROPORTIONAL_GAIN * recent).clamp(min=_LOWEST_LOG)
        multipliers = logs.exp() * -(_LOWEST_LOG - logs).expm1()
        reward_size = self.reward_sizes.add(reward_size, torch.ones_like(ends), memories)
        cost_size = self.cost_sizes.add(cost_size, costly, memories)
        units = reward_size.clamp(min=1e-3) / cost_size.clamp(min=_TINY)
        self.weights.copy_((multipliers * units).where(cost_size > 0, 0.0))

    def penalized(self, batch: Batch) -> Batch:
        """Returns the batch with its weighted costs taken from its rewards."""
        costs = batch.extras[COSTS][..., : len(self._keys)]
        return batch._replace(rewards=batch.rewards - costs @ self.weights)

    def diagnostics(self, reward_unit: Tensor) -> Tensors:
        """Returns the price of a unit of each cost, in the environment's rewards."""
        prices = (self.weights * reward_unit).unbind()
        return {f"multiplier/{key}": x for key, x in zip(self._keys, prices, strict=True)}
