"""Prioritised replay (Schaul et al. 2016), of whole unrolls that keep each frame once."""

import math

import numpy as np
import torch
from torch import Tensor

from pronk.batch import Batch
from pronk.chunk import Column, observation_layout
from pronk.config.algorithms import DqnConfig
from pronk.errors import InputError
from pronk.memory import usable_memory
from pronk.returns import NStep
from pronk.spaces import Array, Spaces

_MOST_OF_MEMORY = 0.8
_LEAST_ERROR = 1e-4


class Replay:
    """A ring of unrolls in the CPU's memory, each of T steps and the T + 1 observations of them."""

    def __init__(self, config: DqnConfig, spaces: Spaces) -> None:
        self._config = config
        self._spaces = spaces
        steps = config.unroll_steps
        self._capacity = max(config.batch_envs, math.ceil(config.replay_steps / steps))
        frames = {
            name: Column((self._capacity, column.shape[0], *column.shape[2:]), column.dtype)
            for name, column in observation_layout(spaces, steps, 1).items()
        }
        self.nbytes = sum(column.nbytes for column in frames.values()) + 32 * self._capacity * steps
        if self.nbytes > (most := _MOST_OF_MEMORY * usable_memory()):
            raise InputError(
                f"a replay of {config.replay_steps:,} steps needs {self.nbytes / 1e9:.1f} GB, and "
                f"the learner can spare {most / 1e9:.1f} GB; lower algo.replay_steps to "
                f"{int(config.replay_steps * most / self.nbytes):,}"
            )
        self._frames = {name: np.empty(*column) for name, column in frames.items()}
        shape = (self._capacity, steps)
        self._actions, self._later_rows = np.empty((2, *shape), np.int32)
        self._rewards, self._discounts = np.empty((2, *shape), np.float32)
        self._first_rows = np.empty((self._capacity, steps + 1), np.int32)
        self._priorities, self._sums = np.zeros(shape), np.zeros(self._capacity)
        self._highest_error = 1.0
        self._added = 0

    @property
    def is_ready(self) -> bool:
        held = self._added * self._config.unroll_steps
        return held >= self._config.replay_start_steps and bool(self._sums.any())

    def add(self, batch: Batch, ahead: NStep, errors: Tensor | None) -> None:
        """Without `errors` [T, B], new steps get the highest so far. A dummy is never drawn."""
        unrolls = (self._added + np.arange(batch.valid.shape[1])) % self._capacity
        self._added += len(unrolls)
        for name, frames in self._frames.items():
            given = _by_unroll(batch.observations[name])
            if name in self._spaces.stacked:
                given = np.concatenate([given[:, 0], given[:, 1:, -1]], axis=1)
            frames[unrolls] = given
        (actions,) = batch.actions.values()
        self._actions[unrolls], self._later_rows[unrolls] = map(_by_unroll, (actions, ahead.rows))
        self._rewards[unrolls] = _by_unroll(ahead.rewards)
        self._discounts[unrolls] = _by_unroll(ahead.discounts)
        # The row where each observation's episode starts. The first's stack is whole as kept.
        rows, before = np.arange(1, len(batch.reset) + 1), np.iinfo(np.int32).min
        starts = np.pad(
            np.where(_by_unroll(batch.reset), rows, before),
            [(0, 0), (1, 0)],
            constant_values=before,
        )
        self._first_rows[unrolls] = np.maximum.accumulate(starts, axis=1)

        priorities = self._priority(self._highest_error if errors is None else _by_unroll(errors))
        self._priorities[unrolls] = priorities * _by_unroll(batch.valid)
        self._sums[unrolls] = self._priorities[unrolls].sum(axis=1)

    def draw(
        self, count: int, importance: float, random: np.random.Generator, device: torch.device
    ) -> Batch:
        """A batch of one step, which leads to the observation n steps on for their summed reward.

        Its extras are `discounts` for that observation's value, importance `weights` of at most 1,
        and the `places` for `set_errors`.
        """
        totals = self._sums.cumsum()
        spots = (np.arange(count) + random.random(count)) * (totals[-1] / count)
        unrolls = totals.searchsorted(spots.clip(max=np.nextafter(totals[-1], 0)), side="right")
        within = self._priorities[unrolls].cumsum(axis=1)
        rows = (within <= random.random((count, 1)) * within[:, -1:]).sum(axis=1)
        at = unrolls, rows
        weights = (self._priorities[at] / self._priorities[at].min()) ** -importance

        def column(values: Array) -> Tensor:
            return torch.from_numpy(values[None]).to(device)

        both = np.stack([rows, self._later_rows[at]])
        no = torch.zeros(1, count, dtype=torch.bool, device=device)
        return Batch(
            observations={n: column(self._observations(n, unrolls, both))[0] for n in self._frames},
            actions=dict.fromkeys(self._spaces.actions, column(self._actions[at]).long()),
            log_probs=no.float(),
            rewards=column(self._rewards[at]),
            terminated=no,
            truncated=no,
            reset=no,
            valid=~no,
            state={},
            return_so_far=no.float(),
            extras={
                "discounts": column(self._discounts[at]),
                "weights": column(weights.astype(np.float32)),
                "places": column(np.ravel_multi_index(at, self._priorities.shape)),
            },
        )

    def set_errors(self, places: Tensor, errors: Tensor) -> None:
        at = np.unravel_index(places.cpu().numpy().ravel(), self._priorities.shape)
        sizes = errors.abs().cpu().numpy().ravel()
        self._highest_error = max(self._highest_error, float(sizes.max()))
        self._priorities[at] = self._priority(sizes)
        self._sums[at[0]] = self._priorities[at[0]].sum(axis=1)

    def _priority(self, errors: Array | float) -> Array:
        return np.asarray((np.abs(errors) + _LEAST_ERROR) ** self._config.priority_exponent)

    def _observations(self, name: str, unrolls: Array, rows: Array) -> Array:
        frames = self._frames[name]
        if name not in self._spaces.stacked:
            return np.asarray(frames[unrolls, rows])
        depth = frames.shape[1] - self._config.unroll_steps
        indexes = rows[..., None] + np.arange(depth)
        stacks: Array = frames[unrolls[:, None], indexes]
        stacks[indexes - (depth - 1) < self._first_rows[unrolls, rows][..., None]] = 0
        return stacks


def _by_unroll(column: Tensor) -> Array:
    return column.cpu().numpy().swapaxes(0, 1)
