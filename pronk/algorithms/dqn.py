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
from pronk.data.readback import Readback
from pronk.data.spaces import Spaces
from pronk.graphs.captured import Captured
from pronk.models.guard import GLITCH_RATIO
from pronk.returns import NStep, n_step


class Dqn(Algorithm[DqnConfig]):
    """Stores each batch in a replay buffer, then trains on `replay_ratio` times as many steps."""

    Config = DqnConfig
    network: QNetwork
    errors: Tensor
    """[1, steps]: the TD errors of the latest minibatch."""

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.target = Target(self.network, self.config.target_every_updates)
        self.replay = Replay(self.config, spaces)
        self.network.epsilon.fill_(value_at(self.config.epsilon, 0))
        self._steps_to_replay = 0.0
        self._size = self.config.minibatch_steps or self.config.batch_steps
        self.register_buffer("errors", torch.zeros(1, self._size), persistent=False)
        self._pending_errors: list[tuple[int, Readback[Tensor]]] = []
        self.captured_transitions = Captured(self._transitions)

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> QNetwork:
        assert isinstance(config.algo, DqnConfig)
        return QNetwork(config.algo, config.model, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Stores the batch, and yields samples from the replay buffer.

        The buffer is in the CPU's memory. On a GPU the batch is stored last, so that it is copied
        back while the updates are being queued, and the GPU never waits for the host.
        """
        config, unit = self.config, self.network.reward_unit
        self.network.epsilon.fill_(value_at(config.epsilon, trained_steps))
        new = batch, *self.captured_transitions(batch._replace(observations={}))
        arriving = None if unit.is_cpu or batch.share else Readback(new)
        earlier_errors, self._pending_errors = self._pending_errors, []
        if not arriving:
            self._store(earlier_errors, *new)
        updates, self._steps_to_replay = divmod(self._steps_to_replay, self._size)
        importance = value_at(config.importance_exponent, trained_steps)
        for _ in range(int(updates)):
            drawn = self.replay.draw(self._size, importance, random, unit.device)
            yield drawn._replace(rewards=drawn.rewards / unit)
        if arriving:
            self._store(earlier_errors, *arriving.result())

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

        self.errors.resize_as_(values)  # A rank's share of a minibatch varies in size.
        self.errors.copy_(self.network.value_scale.bounded((values - targets).detach()))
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
        found = batch.joined(torch.cat([batch.extras["places"], self.errors.double()]))
        if found.is_cpu:
            self.replay.set_errors(found[0].long(), found[1])
        else:
            self._pending_errors.append((self.replay.added, Readback(found)))
        self.target.follow(self.network)

    def _transitions(self, batch: Batch) -> tuple[NStep, Tensor | None]:
        """Returns the n-step returns, and the TD errors that give the steps their priorities."""
        config, ends = self.config, batch.terminated | batch.truncated
        ahead = n_step(batch.rewards, config.gamma * ~batch.terminated, ends, config.n_step)
        errors = _actor_td_errors(batch, ahead)
        errors = None if errors is None else self.network.value_scale.bounded(errors)
        # Store raw rewards, because the reward scale changes while they are in the buffer.
        return ahead._replace(rewards=ahead.rewards * self.network.reward_unit), errors

    def _store(
        self,
        earlier_errors: list[tuple[int, Readback[Tensor]]],
        batch: Batch,
        ahead: NStep,
        errors: Tensor | None,
    ) -> None:
        for added, readback in earlier_errors:
            places, found = readback.result()
            self.replay.set_errors(places.long(), found, added)
        self.replay.add(batch, ahead, errors)
        if self.replay.is_ready:
            self._steps_to_replay += self.config.replay_ratio * batch.steps()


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
