"""A prioritised replay buffer that stores whole unrolls, and each stacked frame only once."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from pronk.algorithms.replay.goal_endings import GoalEndings
from pronk.algorithms.replay.observations import StoredObservations
from pronk.algorithms.replay.priorities import Priorities
from pronk.config.algo import ReplayConfig
from pronk.data import ranks
from pronk.data.batch import Batch, Share
from pronk.data.chunk import Column, Shaped
from pronk.data.costs import COSTS
from pronk.data.goals import ACHIEVED, DESIRED, GOAL_REWARDS, GOAL_ROWS, GOALS_PER_STEP
from pronk.data.nesting import Parts, prefixed
from pronk.data.spaces import Array, Spaces, shape_of
from pronk.data.tensors import Tensors, as_signed, moved, on_device
from pronk.errors import InputError
from pronk.host.resources import usable_memory
from pronk.returns import NStep

_MAX_MEMORY_FRACTION = 0.8
_MAX_FREE_GPU_MEMORY_FRACTION = 0.5
"""The rest is left for the updates, whose needs aren't known yet."""
_PRIORITIES = "priorities"
_ENDINGS = "goal_endings"


class Sample(NamedTuple):
    """This rank's part of a draw. A rank that holds none of it gets one placeholder."""

    own: Array
    """The indexes, in the whole draw, of the samples that this rank holds."""
    unrolls: Array
    rows: Array
    weights: Array
    slots: Array

    def share(self, count: int) -> Share | None:
        return Share(torch.from_numpy(self.own), count) if ranks.count() > 1 else None


class Replay:
    """A ring buffer of unrolls. Each has T steps and T + 1 observations.

    Every rank has all the priorities, so all ranks draw the same samples. An unroll's data is
    stored only on the rank that received it, which evicts early if it gets more than its share.
    """

    steps_per_sample = 1

    def __init__(
        self, config: ReplayConfig, spaces: Spaces, more: Mapping[str, Column] | None = None
    ) -> None:
        """`more` has the shape of anything else that is kept of each unroll."""
        self._config = config
        self._spaces = spaces
        steps, batch = config.unroll_steps, config.batch_envs
        self._capacity = max(batch, math.ceil(config.replay_steps / steps))
        self._local_capacity = min(self._capacity, self._capacity // ranks.count() + batch)
        slots = self._local_capacity + 1  # The extra slot holds an idle rank's placeholder column.
        self._observations = StoredObservations(spaces, slots, steps)
        actions = {
            name: Column(
                (slots, steps, *shape_of(x)), np.dtype("f4" if isinstance(x, Box) else "i4")
            )
            for name, x in spaces.actions.items()
        }
        goals = (GOAL_ROWS, GOAL_REWARDS) if config.hindsight else ()
        extras = dict.fromkeys(goals, Column((slots, steps, GOALS_PER_STEP), np.dtype("f4")))
        more = {name: Column((slots, *x.shape), x.dtype) for name, x in (more or {}).items()}
        layouts = actions, extras, more
        self.nbytes = sum(x.nbytes for layout in layouts for x in layout.values())
        self.nbytes += self._observations.nbytes + 28 * self._capacity * steps
        self.step_bytes = self.nbytes // (slots * steps)
        _check_memory(self.nbytes * ranks.count_here(), config)
        self._observations.allocate(torch.device("cpu"))
        self._actions, self._extras, self._more = (
            {name: np.empty(*column) for name, column in layout.items()} for layout in layouts
        )
        self._later_rows = np.empty((slots, steps), np.int32)
        self._rewards, self._discounts = np.empty((2, slots, steps), np.float32)
        self._priorities = Priorities(self._capacity, steps, config.priority_exponent)
        self._slots = np.full(self._capacity, -1)  # Each unroll's slot, or -1 if not on this rank.
        self._serials = np.zeros(slots, np.int64)  # Each slot's unroll number, counted from 1.
        self._stored = self._newest_slot = 0
        self.goal_endings = GoalEndings()
        self.added = 0
        """The number of unrolls that all ranks have added so far."""

    @property
    def is_ready(self) -> bool:
        """Whether the buffer holds enough steps for training to start."""
        held = self.added * self._config.unroll_steps
        return held >= self._config.replay_start_steps and self._priorities.any()

    @property
    def device(self) -> torch.device:
        """Where the observations are kept. All else is in CPU memory."""
        return self._observations.device

    def keep_on(self, device: torch.device) -> None:
        """Moves an empty buffer's observations to a GPU, if they fit. Draws then copy little."""
        if device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            if self._observations.nbytes <= _MAX_FREE_GPU_MEMORY_FRACTION * free:
                self._observations.allocate(device)

    def add(self, batch: Batch, ahead: NStep, errors: Tensor | None) -> None:
        """Stores a batch with its n-step returns `ahead`. Dummy steps are never sampled.

        The TD `errors` [T, B] set the priorities. Without them, new steps get the highest so far.
        """
        own = batch.places.numpy()
        slots = (
            (self._stored + np.arange(len(own))) % self._local_capacity
            if len(own)
            else np.array([-1])
        )
        serials = self.added + 1 + np.arange(batch.envs)
        self.added = self.added + batch.envs
        self._stored = self._stored + len(own)
        self._store(slots, batch, ahead)

        replaced = by_unroll(batch.joined(torch.from_numpy(self._serials[slots][None])))
        evicted_early = replaced[replaced > max(0, self.added - self._capacity)]
        self._priorities.fill((evicted_early - 1) % self._capacity, valid=False)
        unrolls = (serials - 1) % self._capacity
        self._slots[unrolls] = -1
        if len(own):
            self._slots[unrolls[own]], self._serials[slots] = slots, serials[own]
        given = None if errors is None else by_unroll(batch.joined(errors))
        self._priorities.fill(unrolls, by_unroll(batch.joined(batch.valid.int())), given)

    def draw(
        self, count: int, importance: float, random: np.random.Generator, device: torch.device
    ) -> Batch:
        """Samples `count` n-step transitions, as a `Batch` with T = 1.

        The second observation is the one n steps later, and the reward is the n-step sum. The
        extras are the `discounts` for that observation's value, the importance `weights` (at most
        1), and the `places` in the buffer to pass to `set_errors`.
        """
        sample = self._sample(count, importance, random)
        own, unrolls, rows, weights, slots = sample
        at = (slots, rows)
        mine = own if len(own) else [0]

        def column(values: Array) -> Tensor:
            return on_device(values[None], device)

        # All ranks draw every pick, so that their generators stay alike.
        picks = random.integers(GOALS_PER_STEP + 1, size=count)[mine] if self._extras else None
        observations, rewards, discounts = self._transitions(slots, rows, picks)
        no = torch.zeros(1, len(rows), dtype=torch.bool, device=device)
        return Batch(
            observations={name: moved(x, device) for name, x in observations.items()},
            actions={name: column(widened(x[at])) for name, x in self._actions.items()},
            log_probs=no.float(),
            rewards=column(rewards),
            terminated=no,
            truncated=no,
            reset=torch.zeros(no.shape, dtype=torch.bool),
            valid=~no if len(own) else no,
            state={},
            return_so_far=no.float(),
            extras={
                "discounts": column(discounts),
                "weights": column(weights),
                "places": column(unrolls * self._config.unroll_steps + rows),
                **({COSTS: column(self._more[COSTS][at])} if COSTS in self._more else {}),
            },
            share=sample.share(count),
        )

    def set_errors(self, places: Tensor, errors: Tensor, added: int | None = None) -> None:
        """Sets the priorities at `places` from TD `errors`, both gathered from all ranks.

        If `added` is given as it was at the draw, unrolls that are newer than that are left alone.
        So are negative places.
        """
        unrolls, rows = np.divmod(places.cpu().numpy().ravel(), self._config.unroll_steps)
        added = self.added if added is None else added
        kept = (unrolls - added) % self._capacity >= self.added - added
        kept &= unrolls >= 0
        if kept.any():
            values = errors.cpu().numpy().ravel()
            self._priorities.set_errors(unrolls[kept], rows[kept], values[kept])

    def pieces(self, most_bytes: int) -> Iterator[Parts]:
        """Yields copies of what a single rank's buffer holds, from the oldest unroll on."""
        unrolls = np.arange(max(0, self.added - self._capacity), self.added) % self._capacity
        size = max(1, most_bytes // (self.step_bytes * self._config.unroll_steps))
        for first in range(0, len(unrolls), size):
            own = unrolls[first : first + size]
            piece = {name: x[self._slots[own]] for name, x in self._by_slot().items()}
            piece |= self._observations.saved(self._slots[own])
            piece[_PRIORITIES] = self._priorities.table[own]
            yield piece | {_ENDINGS: self.goal_endings.best_rewards}

    def restore(self, piece: Mapping[str, Array]) -> None:
        """Adds a saved piece to a single rank's buffer, in place of the oldest unrolls if full."""
        count = min(len(piece[_PRIORITIES]), self._capacity)
        serials = self.added + 1 + np.arange(count)
        slots = (serials - 1) % self._capacity
        newest = {name: x[-count:] for name, x in piece.items() if name != _ENDINGS}
        self._observations.restore(slots, newest)
        for name, array in self._by_slot().items():
            array[slots] = newest[name]
        self._slots[slots] = slots
        self._serials[slots] = serials
        self._priorities.restore(slots, newest[_PRIORITIES])
        self.added = self._stored = self.added + count
        if _ENDINGS in piece:
            self.goal_endings.best_rewards = piece[_ENDINGS].copy()

    def fits(self, piece: Mapping[str, Array]) -> bool:
        """Whether a saved piece has this buffer's arrays and shapes."""
        shapes = {name: piece[name].shape[1:] for name in piece.keys() - {_PRIORITIES, _ENDINGS}}
        own = self._by_slot() | self._observations.saved(np.arange(0))
        return shapes == {name: x.shape[1:] for name, x in own.items()}

    def _sample(self, count: int, importance: float, random: np.random.Generator) -> Sample:
        drawn = self._priorities.draw(count, importance, random)
        own = np.flatnonzero(self._slots[drawn.unrolls] >= 0)
        unrolls, rows, weights = (values[own if len(own) else [0]] for values in drawn)
        slots = self._slots[unrolls] if len(own) else np.array([self._newest_slot])
        return Sample(own, unrolls, rows, weights, slots)

    def _by_slot(self) -> Parts:
        return {
            **prefixed("actions/", self._actions),
            **self._extras,
            **self._more,
            "later_rows": self._later_rows,
            "rewards": self._rewards,
            "discounts": self._discounts,
        }

    def _transitions(
        self, slots: Array, rows: Array, picks: Array | None
    ) -> tuple[Tensors, Array, Array]:
        """Returns the observations [2, count, ...], the rewards and the discounts.

        `picks` choose among each step's substitute goals and its real one, which comes last. With
        a substitute, a transition has one step, since the later actions aimed at another goal.
        """
        later, rewards, discounts = (
            x[slots, rows] for x in (self._later_rows, self._rewards, self._discounts)
        )
        if picks is not None:
            at = slots, rows, picks % GOALS_PER_STEP
            goal_rows = self._extras[GOAL_ROWS][at].clip(0, self._config.unroll_steps).astype(int)
            swapped = (picks < GOALS_PER_STEP) & (goal_rows > 0)
            later[swapped] = rows[swapped] + 1
            rewards[swapped] = self._extras[GOAL_REWARDS][at][swapped]
            goes_on = ~self.goal_endings.are_endings(rewards[swapped])
            discounts[swapped] = self._config.gamma * goes_on
        both = np.stack([rows, later])
        observations = self._observations_at(slots, both)
        if picks is not None:
            goals = self._observations.take(ACHIEVED, slots[swapped], goal_rows[swapped])
            desired = observations[DESIRED]
            columns = on_device(np.flatnonzero(swapped), self.device)
            as_signed(desired)[:, columns] = as_signed(goals.to(desired.dtype))
        return observations, rewards, discounts

    def _observations_at(self, slots: Array, rows: Array) -> Tensors:
        names = self._spaces.observations
        return {name: self._observations.take(name, slots, rows) for name in names}

    def _store(self, slots: Array, batch: Batch, ahead: NStep) -> None:
        self._newest_slot = int(slots[0])
        self._observations.put(slots, batch.observations, by_unroll(batch.reset))
        for name, actions in self._actions.items():
            actions[slots] = by_unroll(batch.actions[name])
        for name, values in self._extras.items():
            values[slots] = by_unroll(batch.extras[name])
        if COSTS in self._more:
            self._more[COSTS][slots] = by_unroll(batch.extras[COSTS])
        self._later_rows[slots] = by_unroll(ahead.rows)
        self._rewards[slots] = by_unroll(ahead.rewards)
        self._discounts[slots] = by_unroll(ahead.discounts)


def cost_columns(config: ReplayConfig, network: Shaped) -> dict[str, Column]:
    """Returns the `more` of a buffer that keeps each step's n-step costs, if there are any."""
    if COSTS not in network.extra_shapes:
        return {}
    constraints = network.extra_shapes[COSTS][0] // 2
    return {COSTS: Column((config.unroll_steps, constraints), np.dtype("f4"))}


def _check_memory(needed: int, config: ReplayConfig) -> None:
    most = _MAX_MEMORY_FRACTION * usable_memory()
    if needed > most:
        raise InputError(
            f"a replay of {config.replay_steps:,} steps needs {needed / 1e9:.1f} GB, and "
            f"the learner can spare {most / 1e9:.1f} GB; lower algo.replay_steps to "
            f"{int(0.99 * config.replay_steps * most / needed):,}"
        )


def by_unroll(column: Tensor) -> Array:
    return column.cpu().numpy().swapaxes(0, 1)


def widened(actions: Array) -> Array:
    return actions.astype(np.int64) if actions.dtype == np.int32 else actions
