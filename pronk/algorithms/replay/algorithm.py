"""The base class of algorithms that learn action values from a replay buffer."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.replay.buffer import Replay, by_unroll
from pronk.config.algo import ReplayConfig
from pronk.config.run import Config as RunConfig
from pronk.config.schedule import value_at
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.data.tensors import Readback, Tensors
from pronk.models.moments import GLITCH_RATIO
from pronk.models.value_scale import ValueScale
from pronk.returns import NStep, n_step

Settings = TypeVar("Settings", bound=ReplayConfig)

_BYTES_DRAWN_AT_ONCE = 2**20


class ReplayAlgorithm(Algorithm[Settings]):
    """Stores each batch in a replay buffer, then trains on `replay_ratio` times as many steps.

    A subclass's `loss` gets transitions from `Replay.draw`, and calls `weights_of` on them.
    """

    fixed_methods = ("_transitions",)
    errors: Tensor
    """[1, samples]: the TD errors of the latest minibatch."""

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.replay = self.make_replay(spaces)
        self._steps_to_replay = 0.0
        self._steps = self.config.minibatch_steps or self.config.batch_steps
        self._size = self._steps // self.replay.steps_per_sample
        minibatch_bytes = self._steps * self.replay.step_bytes
        self._draws_at_once = max(1, _BYTES_DRAWN_AT_ONCE // minibatch_bytes)
        self.register_buffer("errors", torch.zeros(1, self._size), persistent=False)
        self._pending_errors: list[tuple[int, Readback[Tensor]]] = []

    def make_replay(self, spaces: Spaces) -> Replay:
        return Replay(self.config, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Stores the batch, and yields samples from the replay buffer.

        The CPU chooses the samples. On a GPU the batch is stored last, so that what the CPU keeps
        of it is copied back while the updates are being queued, and the GPU never waits.
        """
        unit = self.network.reward_unit
        observations = batch.observations
        batch = batch._replace(observations={})
        new = batch, *self._transitions(batch)
        leaving = observations if self.replay.device.type == "cpu" else {}
        arriving = None if unit.is_cpu or batch.share else Readback((leaving, new))
        earlier_errors = self._pending_errors
        self._pending_errors = []
        if not arriving:
            self._store(earlier_errors, observations, *new)
        updates, self._steps_to_replay = divmod(self._steps_to_replay, self._steps)
        importance = value_at(self.config.importance_exponent, trained_steps)
        # Uniform samples don't depend on the updates, so several minibatches are drawn at once.
        at_once = 1 if self.config.priority_exponent else self._draws_at_once
        for done in range(0, int(updates), at_once):
            count = self._size * min(at_once, int(updates) - done)
            drawn = self.replay.draw(count, importance, random, unit.device)
            drawn = self.prepared(drawn._replace(rewards=drawn.rewards / unit), random)
            if count == self._size:
                yield drawn
            elif drawn.share:
                yield from map(drawn.select, torch.arange(count).split(self._size))
            else:
                yield from drawn.pieces(self._size)
        if arriving:
            arrived, new = arriving.result()
            self._store(earlier_errors, arrived or observations, *new)

    def prepared(self, drawn: Batch, random: np.random.Generator) -> Batch:
        """Returns transitions from the buffer with whatever else the loss needs."""
        return drawn

    def weights_of(self, batch: Batch, errors: Tensor, scale: ValueScale) -> Tensor:
        """Returns each transition's weight in the loss, and keeps its TD error for its priority."""
        self.errors.resize_as_(errors)  # A rank's share of a minibatch varies in size.
        self.errors.copy_(scale.bounded(errors.detach()))
        # The replay would bring a glitch back again and again, so such a step has no weight.
        # Hindsight can give rewards while the usual size is still 0, and those are no glitches.
        size = scale.reward_size
        is_glitch = (batch.rewards.abs() > GLITCH_RATIO * size) & (size > 0)
        return batch.extras["weights"].masked_fill(is_glitch, 0)

    def first_errors(self, batch: Batch, ahead: NStep) -> Tensor | None:
        """Returns the TD errors [T, B] of new steps, or None to give them the highest priority."""
        return None

    def after_update(self, batch: Batch, loss: Loss) -> None:
        super().after_update(batch, loss)
        if not self.config.priority_exponent:
            return
        found = batch.joined(torch.cat([batch.extras["places"], self.errors.double()]))
        if found.is_cpu:
            self.replay.set_errors(found[0].long(), found[1])
        else:
            self._pending_errors.append((self.replay.added, Readback(found)))

    def _transitions(self, batch: Batch) -> tuple[NStep, Tensor | None]:
        """Returns the n-step returns, and the TD errors that give the steps their priorities."""
        config = self.config
        ends = batch.terminated | batch.truncated
        ahead = n_step(batch.rewards, config.gamma * ~batch.terminated, ends, config.n_step)
        # Store raw rewards, because the reward scale changes while they are in the buffer.
        raw = ahead._replace(rewards=ahead.rewards * self.network.reward_unit)
        return raw, self.first_errors(batch, ahead)

    def _store(
        self,
        earlier_errors: list[tuple[int, Readback[Tensor]]],
        observations: Tensors,
        batch: Batch,
        ahead: NStep,
        errors: Tensor | None,
    ) -> None:
        for added, readback in earlier_errors:
            places, found = readback.result()
            self.replay.set_errors(places.long(), found, added)
        self.replay.add(batch._replace(observations=observations), ahead, errors)
        if self.config.hindsight:
            rewards = batch.rewards.cpu() * self.network.reward_unit.cpu()
            valid = by_unroll(batch.valid)
            terminated = by_unroll(batch.terminated)
            self.replay.goal_endings.observe(by_unroll(rewards)[valid], terminated[valid])
        if self.replay.is_ready:
            self._steps_to_replay += self.config.replay_ratio * batch.steps()
