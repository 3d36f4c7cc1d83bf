"""DQN (Mnih et al. 2015): double, dueling, n-step and prioritised, as in Ape-X."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pronk.algorithms.dqn_config import DqnConfig
from pronk.algorithms.dqn_network import QNetwork
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.replay.buffer import Replay
from pronk.algorithms.target import Target
from pronk.config.run import Config as RunConfig
from pronk.config.schedule import value_at
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.models.guard import GLITCH_RATIO
from pronk.returns import NStep, n_step


class Dqn(Algorithm[DqnConfig]):
    """Stores each batch in a replay buffer, then trains on `replay_ratio` times as many steps."""

    Config = DqnConfig
    network: QNetwork

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.target = Target(self.network, self.config.target_every_updates)
        self.replay = Replay(self.config, spaces)
        self.network.epsilon.fill_(value_at(self.config.epsilon, 0))
        self._steps_to_replay = 0.0
        self._errors = torch.zeros(())
        self._pending_errors: list[tuple[Tensor, Tensor]] = []

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> QNetwork:
        assert isinstance(config.algo, DqnConfig)
        return QNetwork(config.algo, config.model, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        config, unit = self.config, self.network.reward_unit
        self._update_priorities()  # Do this before new steps overwrite the sampled ones.
        self.network.epsilon.fill_(value_at(config.epsilon, trained_steps))
        ends = batch.terminated | batch.truncated
        ahead = n_step(batch.rewards, config.gamma * ~batch.terminated, ends, config.n_step)
        errors = _actor_td_errors(batch, ahead)
        errors = None if errors is None else self.network.value_scale.bounded(errors)
        # Store raw rewards, because the reward scale changes while they are in the buffer.
        self.replay.add(batch, ahead._replace(rewards=ahead.rewards * unit), errors)
        if not self.replay.is_ready:
            return
        size = config.minibatch_steps or config.batch_steps
        updates, self._steps_to_replay = divmod(
            self._steps_to_replay + config.replay_ratio * batch.steps(), size
        )
        for _ in range(int(updates)):
            drawn = self.replay.draw(
                size, value_at(config.importance_exponent, trained_steps), random, unit.device
            )
            yield drawn._replace(rewards=drawn.rewards / unit)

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
        # The replay would bring a glitch back again and again, so such a step has no weight.
        is_glitch = batch.rewards.abs() > GLITCH_RATIO * self.network.value_scale.reward_size
        total = batch.mean(batch.extras["weights"].masked_fill(is_glitch, 0) * huber)

        self._errors = self.network.value_scale.bounded((values - targets).detach())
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
        self._pending_errors.append(
            (batch.joined(batch.extras["places"]), batch.joined(self._errors))
        )
        # Reading the errors forces a GPU sync, so on a GPU priorities are updated once per batch.
        if self._errors.is_cpu:
            self._update_priorities()
        self.target.follow(self.network)

    def _update_priorities(self) -> None:
        for places, errors in self._pending_errors:
            self.replay.set_errors(places, errors)
        self._pending_errors.clear()


def _action_values(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def _actor_td_errors(batch: Batch, ahead: NStep) -> Tensor | None:
    """Returns TD errors [T, B] from the actors' Q-values, or None if they recorded none.

    Actors don't evaluate a chunk's last observation, so the previous one's value is used for it.
    """
    if "best_value" not in batch.extras:
        return None
    later = batch.extras["best_value"].gather(0, ahead.rows.clamp(max=len(ahead.rows) - 1))
    return ahead.rewards + ahead.discounts * later - batch.extras["action_value"]
