"""DQN (Mnih et al. 2015): double, dueling, n-step and prioritised, as in Ape-X."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pronk.algorithms.dqn_config import DqnConfig
from pronk.algorithms.dqn_network import QNetwork
from pronk.algorithms.interface import Loss
from pronk.algorithms.replay.algorithm import ReplayAlgorithm
from pronk.algorithms.target import Target
from pronk.config.run import Config as RunConfig
from pronk.config.schedule import value_at
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.returns import NStep


class Dqn(ReplayAlgorithm[DqnConfig]):
    """Q-learning with a target network that is copied at intervals."""

    Config = DqnConfig
    network: QNetwork

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.target = Target(self.network, self.config.target_every_updates)
        self.network.epsilon.fill_(value_at(self.config.epsilon, 0))

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> QNetwork:
        assert isinstance(config.algo, DqnConfig)
        return QNetwork(config.algo, config.model, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        self.network.epsilon.fill_(value_at(self.config.epsilon, trained_steps))
        return super().minibatches(batch, trained_steps, random)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """Returns the Huber loss of the TD errors on transitions from `Replay.draw`."""
        now, later = ({name: x[t] for name, x in batch.observations.items()} for t in (0, 1))
        with torch.no_grad():
            target_q, _ = self.target.network.policy(later, {})
            selection_q = self.network.policy(later, {})[0] if self.config.double else target_q
            targets = batch.rewards + batch.extras["discounts"] * _action_values(
                target_q, selection_q.argmax(-1)
            )
        (actions,) = batch.actions.values()
        values = _action_values(self.network.policy(now, {})[0], actions[0]).unsqueeze(0)
        errors = (values - targets) / self.network.value_scale.deviation
        huber = functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
        weights = self.weights_of(batch, values - targets, self.network.value_scale)
        total = batch.mean(weights * huber)

        with torch.no_grad():
            diagnostics = {
                "value_loss": total,
                "value_mean": batch.mean(values) * self.network.reward_unit,
                "explained_variance": batch.explained_variance(values, targets),
                "epsilon": self.network.epsilon,
            }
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


def _action_values(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)
