"""Writes one episode after another into unrolls, each of which becomes a column of some chunk."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pronk.data.chunk import UNROLL_ID, Chunk, unroll_id
from pronk.data.nesting import Parts
from pronk.data.spaces import Array
from pronk.data.trees import map_columns
from pronk_actor.clients.shared_player import Decision


class Outcome(NamedTuple):
    """A whole episode."""

    env: tuple[int, int]
    """The numbers of its stream and its environment."""
    total_reward: float
    length: int
    info: Array
    """As in `Step.info`."""


@dataclass
class Unroll:
    chunk: Chunk
    """It has one column."""
    version: int = 0
    """The number of batches behind the weights that took its first step."""
    outcomes: list[Outcome] = field(default_factory=list)


class Column:
    """Follows the rules of protos/pronk/v1/chunk.proto. Each `decide` is followed by a `step`.

    After a termination, or after `truncate`, the next `decide` is that of another episode.
    """

    def __init__(
        self,
        blank: Chunk,
        stacked: Collection[str],
        gamma: float,
        number: int,
        deliver: Callable[[Unroll], None],
    ) -> None:
        """`number` is its first unroll's, and `deliver` takes each one that is finished."""
        self._blank = blank
        self._stacked = stacked
        self._gamma = gamma
        self._number = number
        self._deliver = deliver
        self._length = len(blank.valid)
        self._return_so_far = 0.0
        self._begin_unroll()

    def decide(self, decision: Decision, version: int) -> None:
        """Writes an observation, and keeps its action until that has had its result."""
        self._decision = decision
        if self._filled:
            self._write_frame(decision.inputs)
        if self._filled == self._length:
            self._finish_unroll(is_continued=True)
        if self._filled:
            return
        chunk = self.unroll.chunk
        for name, frames in chunk.observations.items():
            frames[: -self._length, 0] = decision.inputs[name]
        for name, state in decision.core.items():
            chunk.state[name][0, 0] = state
        chunk.return_so_far[0, 0] = self._return_so_far
        self.unroll.version = version

    def step(self, reward: float, *, terminated: bool = False, reset: bool = False) -> None:
        chunk, decision = self.unroll.chunk, self._decision
        at = self._filled, 0
        for name, value in decision.actions.items():
            chunk.actions[name][at] = value
        for name, value in decision.extras.items():
            chunk.extras[name][at] = value
        chunk.log_probs[at] = decision.log_prob
        chunk.rewards[at] = reward
        chunk.terminated[at] = terminated
        chunk.reset[at] = reset
        chunk.valid[at] = True
        self._filled += 1
        self._return_so_far = 0.0 if terminated else self._gamma * self._return_so_far + reward

    def truncate(self, final_inputs: Parts | None = None) -> None:
        """Ends the episode after its last `step`. An action that has had no result is dropped."""
        chunk = self.unroll.chunk
        self._return_so_far = 0.0
        if not self._filled:
            self._number += 1  # The gap shows that this unroll doesn't follow the last.
            return
        if chunk.reset[self._filled - 1, 0]:  # The episode has no step.
            return
        chunk.truncated[self._filled - 1, 0] = True
        if final_inputs:
            self._write_frame(final_inputs)
        if self._filled == self._length:
            self._finish_unroll(is_continued=False)
        else:
            chunk.reset[self._filled, 0] = True
            self._filled += 1

    def flush(self) -> None:
        """Between episodes, finishes the unroll with dummy steps."""
        if self._filled:
            self._finish_unroll(is_continued=False)

    def _write_frame(self, inputs: Parts) -> None:
        """Writes the observation that follows the last row. A stack adds only its newest frame."""
        row = self._filled - self._length - 1
        for name, frames in self.unroll.chunk.observations.items():
            frames[row, 0] = inputs[name][-1] if name in self._stacked else inputs[name]

    def _finish_unroll(self, *, is_continued: bool) -> None:
        if UNROLL_ID in self.unroll.chunk.extras:
            self.unroll.chunk.extras[UNROLL_ID][:] = unroll_id(np.array([self._number]))
        self._number += 1 if is_continued else 2
        self._deliver(self.unroll)
        self._begin_unroll()

    def _begin_unroll(self) -> None:
        self.unroll = Unroll(Chunk(*map_columns(np.copy, self._blank)))
        self._filled = 0
