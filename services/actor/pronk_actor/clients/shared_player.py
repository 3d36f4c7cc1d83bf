"""Lets any number of episodes take turns in the fixed rows of one player."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pronk.acting.player import ActorPlayer, Record
from pronk.data.nesting import ObservationReader, Parts
from pronk.data.spaces import Array
from pronk.remote.moves import Move, RemoteEpisode

_NOT_FINITE = "the policy turns this observation into numbers that are not finite"


class Decision(NamedTuple):
    """What the network saw in one step of one episode, and what it chose."""

    inputs: Parts
    core: Parts
    actions: Parts
    log_prob: float
    extras: Parts


class SharedPlayer:
    """Keeps each episode's memory, and copies it into a row for each of that episode's steps."""

    def __init__(self, player: ActorPlayer, places: Array, seed: int | None) -> None:
        """The player has a row for each of the `places`, and takes stretches of one step."""
        self._player = player
        self._rows = len(places)
        self._observations = ObservationReader(player.spaces.env).blank(self._rows)
        self._memories: dict[RemoteEpisode, list[Array]] = {}
        player.explore(places, seed)
        player.start(self._observations)

    def explore(self, places: Array, seed: int) -> None:
        self._player.explore(places, seed)

    def forget(self, episodes: Iterable[RemoteEpisode]) -> None:
        for episode in episodes:
            self._memories.pop(episode, None)

    def act(self, moves: Sequence[Move]) -> Iterator[tuple[Move, Decision]]:
        """Sets the moves' actions. A move that gets an `error` instead is not yielded."""
        player = self._player
        for group in self._groups(moves):
            count = len(group)
            player.see(self._observations, *self._load(group))
            inputs, core = _copies(player.inputs, count), _copies(player.core, count)
            player.begin()
            actions = player.choose(np.arange(self._rows) >= count)
            record = _first_step(player.record(), count)
            memory = [x[:count].copy() for x in player.memory]

            arrays = [record.log_probs, *memory]
            arrays += (x for parts in (inputs, actions, record.extras) for x in parts.values())
            is_finite = _finite_rows(arrays, count)
            for row, move in enumerate(group):
                if not is_finite[row]:
                    move.error = _NOT_FINITE
                    continue
                move.action = actions, row
                self._memories[move.episode] = [x[row] for x in memory]
                taken = _row(record.actions, row), record.log_probs[row], _row(record.extras, row)
                yield move, Decision(_row(inputs, row), _row(core, row), *taken)

    def preview(self, moves: Sequence[Move]) -> Iterator[tuple[Move, Parts]]:
        """Yields the inputs that the final observations of truncated episodes give."""
        for group in self._groups(moves):
            _, rewards = self._load(group)
            inputs = _copies(self._player.preview(self._observations, rewards), len(group))
            is_finite = _finite_rows(inputs.values(), len(group))
            for row, move in enumerate(group):
                if is_finite[row]:
                    yield move, _row(inputs, row)
                else:
                    move.error = _NOT_FINITE

    def _groups(self, moves: Sequence[Move]) -> Iterator[Sequence[Move]]:
        return (moves[i : i + self._rows] for i in range(0, len(moves), self._rows))

    def _load(self, moves: Sequence[Move]) -> tuple[Array, Array]:
        """Fills the first rows. Returns which rows have a blank memory, and the rewards."""
        starts = np.ones(self._rows, bool)
        rewards = np.zeros(self._rows)
        memory = self._player.memory
        for row, move in enumerate(moves):
            for name, array in self._observations.items():
                array[row] = move.observation[name]
            kept = self._memories.get(move.episode)
            if kept is not None:
                starts[row] = False
                rewards[row] = move.reward
                for array, own in zip(memory, kept, strict=True):
                    array[row] = own
        return starts, rewards


def _first_step(record: Record, count: int) -> Record:
    actions = {name: x[0, :count].copy() for name, x in record.actions.items()}
    extras = {name: x[0, :count].copy() for name, x in record.extras.items()}
    return Record(actions, record.log_probs[0, :count].copy(), extras)


def _copies(parts: Parts, count: int) -> Parts:
    return {name: x[:count].copy() for name, x in parts.items()}


def _row(parts: Parts, row: int) -> Parts:
    return {name: x[row] for name, x in parts.items()}


def _finite_rows(arrays: Iterable[Array], count: int) -> list[bool]:
    result = np.ones(count, bool)
    for array in arrays:
        if array.dtype.kind == "f" and not (is_finite := np.isfinite(array[:count])).all():
            result &= is_finite.reshape(count, -1).all(axis=1)
    return list(result.tolist())
