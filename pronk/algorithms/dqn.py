"""DQN (Mnih et al. 2015): double, dueling, n-step and prioritised, as in Ape-X."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pronk.algorithms.dqn_config import DqnConfig
from pronk.algorithms.dqn_network import QNetwork
from pronk.algorithms.interface import Loss
from pronk.algorithms.replay.algorithm import LOGGED, ReplayAlgorithm
from pronk.algorithms.target import Target
from pronk.config.run import Config as RunConfig
from pronk.config.schedule import value_at
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors
from pronk.errors import InputError
from pronk.returns import NStep

_SQUARE_RANGE = 0.1
"""The quantile loss is square up to this error. A wide range draws the quantiles together."""
_IMITATED_GAP = 0.1
"""Imitation makes a logged action's value lead the others by about this many deviations."""


class Dqn(ReplayAlgorithm[DqnConfig]):
    """Q-learning with a target network that is copied at intervals."""

    Config: ClassVar[type[DqnConfig]] = DqnConfig
    network: QNetwork

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.target = Target(self.network, self.config.target_every_updates)
        self.network.epsilon.fill_(value_at(self.config.epsilon, 0))

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> QNetwork:
        assert isinstance(config.algo, DqnConfig)
        if config.model.core.name != "none":
            raise InputError(
                "dqn replays single steps, so it can't train a recurrent core; use algo.name=r2d2, "
                "or set model.core=none and try the frame_stack connector"
            )
        return QNetwork(config.algo, config.model, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        self.network.epsilon.fill_(value_at(self.config.epsilon, trained_steps))
        return super().minibatches(batch, trained_steps, random)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """Returns the Huber loss of the TD errors on transitions from `Replay.draw`."""
        now, later = ({name: x[t] for name, x in batch.observations.items()} for t in (0, 1))
        (actions,) = batch.actions.values()
        scale = self.network.value_scale
        rewards = batch.rewards[0]
        discounts = batch.extras["discounts"][0]
        if self.config.gap_weight:
            rewards = rewards - self.config.gap_weight * self._gaps(now, actions[0])
        wanted = rewards.unsqueeze(1) + discounts.unsqueeze(1) * self._next_quantiles(later)
        quantiles = self.network.quantiles(now)
        found = of_actions(quantiles, actions[0])
        values, targets = (x.mean(1).unsqueeze(0) for x in (found, wanted))
        weights = self.weights_of(batch, values - targets, scale)
        total = batch.mean(weights * quantile_loss(found, wanted, scale.deviation))
        diagnostics = self._diagnostics(batch, total, values, targets)
        if LOGGED in batch.extras:
            # As in CQL (Kumar et al. 2020), this lowers the values of actions that weren't taken.
            logits = self.network.action_values(quantiles, now) / (_IMITATED_GAP * scale.deviation)
            log_probs = logits.log_softmax(-1).gather(-1, actions.T).T
            weight = self.scheduled("imitation_weight", trained_steps) * _IMITATED_GAP
            total = total - weight * batch.mean(batch.extras[LOGGED] * log_probs)
        return Loss(total, targets, diagnostics)

    def after_update(self, batch: Batch, loss: Loss) -> None:
        super().after_update(batch, loss)
        self.target.follow(self.network)

    def first_errors(self, batch: Batch, ahead: NStep) -> Tensor | None:
        """Returns TD errors from the actors' Q-values, or None if they recorded none.

        Actors don't evaluate a chunk's last observation, so the previous one's value stands in.
        """
        if "best_value" not in batch.extras:
            return None
        later = batch.extras["best_value"].gather(0, ahead.rows.clamp(max=len(ahead.rows) - 1))
        errors = ahead.rewards + ahead.discounts * later - batch.extras["action_value"]
        return self.network.value_scale.bounded(errors)

    @torch.no_grad()
    def _diagnostics(self, batch: Batch, total: Tensor, values: Tensor, targets: Tensor) -> Tensors:
        return {
            "value_loss": total,
            "value_mean": batch.mean(self._as_returns(values)) * self.network.reward_unit,
            "explained_variance": batch.explained_variance(values, targets),
            "epsilon": self.network.epsilon,
        }

    def _as_returns(self, values: Tensor) -> Tensor:
        """Converts values as the loss has them to the units of its rewards."""
        return values

    @torch.no_grad()
    def _next_quantiles(self, later: Tensors) -> Tensor:
        """Returns the target network's quantiles [B, K] for the best action."""
        quantiles = self.target.network.quantiles(later)
        choosing = self.network.quantiles(later) if self.config.double else quantiles
        return of_actions(quantiles, self.network.action_values(choosing, later).argmax(-1))

    @torch.no_grad()
    def _gaps(self, now: Tensors, actions: Tensor) -> Tensor:
        """Returns how much less [B] the actions are worth than the best ones.

        Widening these gaps keeps the best action the same, and makes errors less likely to change
        it (Bellemare et al. 2016).
        """
        values, _ = self.target.network.policy(now, {})
        return values.amax(-1) - values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def quantile_loss(found: Tensor, wanted: Tensor, deviation: Tensor) -> Tensor:
    """Returns the quantile Huber loss [B] of quantiles [B, K] (Dabney et al. 2018).

    A lone quantile stands for the mean, and gets the plain Huber loss.
    """
    errors = (found.unsqueeze(2) - wanted.unsqueeze(1)) / deviation
    count = found.shape[1]
    if count == 1:
        return _huber(errors).flatten()
    levels = (torch.arange(count, device=found.device).unsqueeze(1) + 0.5) / count
    losses = _SQUARE_RANGE * _huber(errors / _SQUARE_RANGE) * (1 - levels).where(errors > 0, levels)
    return losses.flatten(1).mean(1)


def _huber(errors: Tensor) -> Tensor:
    return functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")


def of_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """Picks from `quantiles` [B, actions, K] those [B, K] of `actions` [B]."""
    return quantiles.gather(1, actions.view(-1, 1, 1).expand(-1, 1, quantiles.shape[2])).squeeze(1)
