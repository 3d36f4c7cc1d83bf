"""All of a run's policies, with one `Player` for each. A single agent is a team of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from pronk.acting.player import Player, Record
from pronk.data.chunk import Shapes
from pronk.data.nesting import Parts, prefixed, unbatcher, unprefixed
from pronk.data.seats import policy_of_each, weights_prefix
from pronk.data.spaces import STATE, Array, EnvSpaces, joined_spaces


class _Member(NamedTuple):
    prefix: str
    player: Player
    seats: Array
    """bool [N]: the seats of this policy's agents."""


class Team:
    """Its methods take `rows` [N], the seats that they apply to. The others keep their memory.

    Each player covers all N seats. In games it plays in stretches of one step, and parts are named
    as in a chunk. Single agents all step together, so their loops call the one player directly.
    """

    def __init__(self, players: Sequence[Player], spaces: EnvSpaces, seats: int) -> None:
        self.players = players
        self.seats = seats
        each = [player.spaces for player in players]
        self.spaces = joined_spaces(each, spaces.agents) if spaces.agents else each[0]
        self.state_shapes, self.extra_shapes = Shapes.of_all(players)
        policy_of = policy_of_each(spaces.agents, seats)
        self._members = [
            _Member(prefix, players[i], policy_of == i)
            for i, prefix in enumerate(self.spaces.each_policy())
        ]
        self._unbatchers = {x.prefix: unbatcher(x.player.spaces.env.action) for x in self._members}
        self._has_started = False

    def load(self, weights: bytes) -> None:
        if len(self._members) == 1:
            self._members[0].player.load(weights)
            return
        loaded = safetensors.numpy.load(weights)
        for i, member in enumerate(self._members):
            member.player.load(safetensors.numpy.save(unprefixed(weights_prefix(i), loaded)))

    def explore(self, places: Array, seed: int | None) -> None:
        for i, member in enumerate(self._members):
            member.player.explore(places, None if seed is None else seed + i)

    def see(self, rows: Array, observations: Parts, starts: Array, rewards: Array) -> None:
        if not self._has_started:
            self._has_started = True
            for prefix, player, _ in self._members:
                player.start(_own(prefix, observations))
        for prefix, player, seats in self._among(rows):
            with _keeping_memory(player, ~seats):
                player.see(_own(prefix, observations), starts, rewards)

    def act(self, rows: Array) -> dict[int, Any]:
        """Returns the action of each seat, all of which must have been in the last `see`."""
        actions: dict[int, Any] = {}
        for prefix, player, seats in self._among(rows):
            with _keeping_memory(player, ~seats):
                player.begin()
                chosen = player.choose(~seats)
            each = self._unbatchers[prefix]({name: x[seats] for name, x in chosen.items()})
            actions |= zip(np.flatnonzero(seats).tolist(), each, strict=True)
        return actions

    def write_record(self, rows: Array, record: Record) -> None:
        """Copies what the last `act` sampled into arrays [N, ...]."""
        for prefix, player, seats in self._among(rows):
            actions, log_probs, extras = player.record()
            record.log_probs[seats] = log_probs[0, seats]
            _copy(
                {name: x[0] for name, x in prefixed(prefix, actions).items()}, record.actions, seats
            )
            _copy({name: x[0] for name, x in extras.items()}, record.extras, seats)

    def write_inputs(self, rows: Array, inputs: Parts, core: Parts) -> None:
        """Copies what the last `see` gave the networks, and the state that goes with it."""
        for prefix, player, seats in self._among(rows):
            _copy(prefixed(prefix, player.inputs), inputs, seats)
            _copy(player.core, core, seats)

    def write_preview(self, rows: Array, finals: Parts, rewards: Array, inputs: Parts) -> None:
        """Copies the inputs that the final observations would give."""
        for prefix, player, seats in self._among(rows):
            _copy(prefixed(prefix, player.preview(_own(prefix, finals), rewards)), inputs, seats)

    def _among(self, rows: Array) -> Iterator[_Member]:
        for member in self._members:
            if (seats := rows & member.seats).any():
                yield member._replace(seats=seats)


def _own(prefix: str, observations: Parts) -> Parts:
    return {name: x for name, x in unprefixed(prefix, observations).items() if name != STATE}


def _copy(source: Parts, target: Parts, rows: Array) -> None:
    for name, x in source.items():
        target[name][rows] = x[rows]


@contextmanager
def _keeping_memory(player: Player, rows: Array) -> Iterator[None]:
    kept = [x[rows] for x in player.memory]
    yield
    for array, before in zip(player.memory, kept, strict=True):
        array[rows] = before
