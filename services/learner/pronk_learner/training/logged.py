"""Holds logged episodes as the network sees them, and cuts chunks from them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import torch

from pronk.acting.step import PolicyStep, State
from pronk.data.chunk import Chunk, blank_chunk
from pronk.data.nesting import Parts
from pronk.data.spaces import Array
from pronk.datasets.episodes import LoggedEpisode

_EPISODES_AT_ONCE = 64


class LoggedSteps:
    """The episodes lie end to end in one ring of rows, and any stretch of it is an unroll.

    Each episode's final observation has a row of its own, whose step is a dummy.
    """

    def __init__(self, episodes: Sequence[LoggedEpisode], step: PolicyStep, gamma: float) -> None:
        self._spaces = step.spaces
        self._network = step.network
        episodes = sorted(episodes, key=lambda episode: len(episode.rewards))
        actions = [_as_sampled(episode, step) for episode in episodes]
        self._actions = _joined(actions)
        self._frames = _joined(
            [
                frames
                for i in range(0, len(episodes), _EPISODES_AT_ONCE)
                for frames in _connected(episodes[i : i + _EPISODES_AT_ONCE], actions[i:], step)
            ]
        )
        self._rewards = np.concatenate([[*x.rewards, 0] for x in episodes], dtype=np.float32)
        self._returns_so_far = np.concatenate(
            [[*accumulate(x.rewards, lambda g, r: gamma * g + r, initial=0.0)] for x in episodes],
            dtype=np.float32,
        )
        self._ages = np.concatenate([np.arange(len(x.rewards) + 1) for x in episodes])
        self._is_final = np.roll(self._ages == 0, -1)
        self._is_last = np.roll(self._is_final, -1)
        self._terminated = np.zeros_like(self._is_last)
        self._terminated[self._is_last] = [x.is_terminated for x in episodes]
        self.rows = len(self._ages)

    def drawn(self, steps: int, envs: int, random: np.random.Generator) -> Chunk:
        """Returns `envs` unrolls of `steps` steps, from anywhere."""
        return self._chunk(random.integers(self.rows, size=envs), steps)

    def one_pass(self, steps: int, envs: int, random: np.random.Generator) -> Iterator[Chunk]:
        """Yields such chunks, in which every step is valid exactly once."""
        starts = random.permutation(np.arange(0, self.rows, steps))
        starts = np.append(starts, [self.rows] * (-len(starts) % envs)).astype(np.int64)
        for some in starts.reshape(-1, envs):
            chunk = self._chunk(some, steps)
            chunk.valid[some + np.arange(steps)[:, None] >= self.rows] = False
            yield chunk

    def _chunk(self, starts: Array, steps: int) -> Chunk:
        rows = (starts + np.arange(steps)[:, None]) % self.rows
        blank = blank_chunk(self._spaces, self._network, steps, len(starts))
        observations = {}
        for name, frames in self._frames.items():
            offsets = np.arange(-len(blank.observations[name]), 0)[:, None] + steps + 1
            observations[name] = frames[(starts + offsets) % self.rows]
            observations[name][offsets < -self._ages[rows[0]]] = 0  # A stack begins blank.
        return blank._replace(
            observations=observations,
            actions={name: x[rows] for name, x in self._actions.items()},
            rewards=self._rewards[rows],
            terminated=self._terminated[rows],
            truncated=self._is_last[rows] & ~self._terminated[rows],
            reset=self._is_final[rows],
            valid=~self._is_final[rows],
            return_so_far=self._returns_so_far[rows[:1]],
        )


def _joined(episodes: Sequence[Parts]) -> Parts:
    return {name: np.concatenate([x[name] for x in episodes]) for name in episodes[0]}


def _as_sampled(episode: LoggedEpisode, step: PolicyStep) -> Parts:
    """Returns the actions as the network would have chosen them. A dummy step repeats the last."""
    given = {name: np.concatenate([x, x[-1:]]) for name, x in episode.actions.items()}
    return step.to_env.undone(given)


@torch.no_grad()
def _connected(
    episodes: Sequence[LoggedEpisode], actions: Sequence[Parts], step: PolicyStep
) -> list[Parts]:
    """Returns each episode's observations after the connectors, with a stack's newest frames."""
    seen = [x.observations for x in episodes]
    stacked = step.spaces.stacked
    if not step.to_model:
        return [
            {name: x[:, -1] if name in stacked else x for name, x in own.items()} for own in seen
        ]

    lasts = [len(x.rewards) for x in episodes]

    def at(each: Sequence[Parts], t: int) -> Parts:
        """An episode that is over stays at its last row."""
        rows = [(x, min(t, last)) for x, last in zip(each, lasts, strict=False)]
        return {name: np.stack([x[name][row] for x, row in rows]) for name in each[0]}

    previous_rewards = [{"reward": np.append(0, x.rewards)} for x in episodes]
    state: State = {}
    rows = []
    for t in range(max(lasts) + 1):
        starts = np.full(len(episodes), t == 0)
        inputs, state = step.see_arrays(
            at(seen, t), starts, at(previous_rewards, t)["reward"], state
        )
        rows.append(
            {n: (x[:, -1] if n in stacked else x).numpy().copy() for n, x in inputs.items()}
        )
        state["action"] = {name: torch.from_numpy(x) for name, x in at(actions, t).items()}
    return [
        {name: np.stack([row[name][i] for row in rows[: last + 1]]) for name in rows[0]}
        for i, last in enumerate(lasts)
    ]
