"""The base class of algorithms that learn action values from a replay buffer."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.replay.buffer import Replay, by_unroll, cost_columns
from pronk.config.algo import ReplayConfig
from pronk.config.run import Config as RunConfig
from pronk.config.schedule import value_at
from pronk.data.batch import Batch
from pronk.data.costs import COSTS
from pronk.data.spaces import Spaces
from pronk.data.tensors import Readback, Tensors
from pronk.data.trees import map_columns
from pronk.models.moments import GLITCH_RATIO
from pronk.models.value_scale import ValueScale
from pronk.returns import NStep, n_step

Settings = TypeVar("Settings", bound=ReplayConfig)

LOGGED = "logged"
_BYTES_DRAWN_AT_ONCE = 2**20
_STEPS_TRAINED_IN_A_USUAL_BATCH = 16_384
"""Replaying this many steps changes a policy about as much as one batch of PPO does."""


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
        self.logged: Replay | None = None
        """The steps of `dataset.path`. They make up half of each minibatch, as in RLPD (Ball et al.
        2023), and the extra `LOGGED` marks them."""
        self.is_offline = config.is_offline
        """Whether batches only set the pace, and minibatches have nothing but logged steps."""
        self._steps_to_replay = 0.0
        self._steps = self.config.minibatch_steps or self.config.batch_steps
        self._size = self._steps // self.replay.steps_per_sample
        minibatch_bytes = self._steps * self.replay.step_bytes
        self._draws_at_once = max(1, _BYTES_DRAWN_AT_ONCE // minibatch_bytes)
        self.register_buffer("errors", torch.zeros(1, self._size), persistent=False)
        self._pending_errors: list[tuple[int, Readback[Tensor]]] = []

    def make_replay(self, spaces: Spaces) -> Replay:
        return Replay(self.config, spaces, cost_columns(self.config, self.network))

    def keep_logged(self, spaces: Spaces, batches: Iterable[Batch], steps: int) -> None:
        """Fills `logged` from batches that have up to `steps` steps, and some padding."""
        room = steps + self.config.batch_steps
        settings = {"replay_steps": room, "priority_exponent": 0, "hindsight": False}
        self.logged = Replay(self.config.model_copy(update=settings), spaces)
        self.logged.keep_on(self.network.reward_unit.device)
        for batch in batches:
            raw = batch.rewards * self.network.reward_unit
            self.logged.add(batch, self._ahead(batch, raw), None)

    def constrained(self, batch: Batch) -> Batch:
        """Keeps each step's n-step costs for the buffer, since multipliers apply at a draw."""
        if not self.multipliers:
            return batch
        replayed = self.config.replay_ratio * self.config.batch_steps
        self.multipliers.observe(batch, replayed / _STEPS_TRAINED_IN_A_USUAL_BATCH)
        costs = batch.extras[COSTS].where(batch.valid.unsqueeze(2), 0.0)
        sums = [self._ahead(batch, x).rewards for x in costs.unbind(2)[: costs.shape[2] // 2]]
        return batch._replace(extras=batch.extras | {COSTS: torch.stack(sums, dim=2)})

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Stores the batch, and yields samples from the replay buffer.

        The CPU chooses the samples. On a GPU the batch is stored last, so that what the CPU keeps
        of it is copied back while the updates are being queued, and the GPU never waits.
        """
        if self.is_offline:
            self._pending_errors = []
            self._steps_to_replay += self.config.replay_ratio * self.config.batch_steps
            yield from self._samples(trained_steps, random)
            return
        observations = batch.observations
        batch = batch._replace(observations={})
        new = batch, *self._transitions(batch)
        leaving = observations if self.replay.device.type == "cpu" else {}
        arriving = None if batch.valid.is_cpu or batch.share else Readback((leaving, new))
        earlier_errors = self._pending_errors
        self._pending_errors = []
        if not arriving:
            self._store(earlier_errors, observations, *new)
        yield from self._samples(trained_steps, random)
        if arriving:
            arrived, new = arriving.result()
            self._store(earlier_errors, arrived or observations, *new)

    def _samples(self, trained_steps: int, random: np.random.Generator) -> Iterator[Batch]:
        """Yields the minibatches that are due."""
        unit = self.network.reward_unit
        updates, self._steps_to_replay = divmod(self._steps_to_replay, self._steps)
        importance = value_at(self.config.importance_exponent, trained_steps)
        # Uniform samples don't depend on the updates, so several minibatches are drawn at once.
        at_once = 1 if self.config.priority_exponent else self._draws_at_once
        for done in range(0, int(updates), at_once):
            count = self._size * min(at_once, int(updates) - done)
            drawn = self._draw(count, importance, random)
            drawn = drawn._replace(rewards=drawn.rewards / unit)
            if self.multipliers:
                drawn = self.multipliers.penalized(drawn)
            drawn = self.prepared(drawn, random)
            if count == self._size:
                yield drawn
            elif drawn.share:
                yield from map(drawn.select, torch.arange(count).split(self._size))
            else:
                yield from drawn.pieces(self._size)

    def _draw(self, count: int, importance: float, random: np.random.Generator) -> Batch:
        device = self.network.reward_unit.device
        if not self.logged:
            return self.replay.draw(count, importance, random, device)
        half = (count + 1) // 2
        logged = self.logged.draw(count if self.is_offline else half, 0.0, random, device)
        logged.extras[LOGGED] = logged.valid.float()
        logged.extras["places"].fill_(-1)  # They have no priorities to set.
        if self.is_offline:
            return logged
        real = self.replay.draw(half, importance, random, device)
        real.extras[LOGGED] = torch.zeros_like(logged.extras[LOGGED])
        in_turn = map_columns(
            lambda *x: torch.stack(x, dim=2).flatten(1, 2), real[:-1], logged[:-1]
        )
        return Batch(*in_turn).columns(0, count)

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
        ahead = self._ahead(batch, batch.rewards)
        # Store raw rewards, because the reward scale changes while they are in the buffer.
        raw = ahead._replace(rewards=ahead.rewards * self.network.reward_unit)
        return raw, self.first_errors(batch, ahead)

    def _ahead(self, batch: Batch, rewards: Tensor) -> NStep:
        ends = batch.terminated | batch.truncated
        return n_step(rewards, self.config.gamma * ~batch.terminated, ends, self.config.n_step)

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
