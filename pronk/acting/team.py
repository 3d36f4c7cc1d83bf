"""All of a run's policies, with one `Player` for each. A single agent is a team of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from pronk.acting.player import Player
from pronk.data.nesting import Parts, unbatcher, unprefixed
from pronk.data.seats import policy_of_each
from pronk.data.spaces import STATE, Array, EnvSpaces, joined_spaces

_Player = TypeVar("_Player", bound=Player)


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
        policy_of = policy_of_each(spaces.agents, seats)
        self._seats_of = {x: policy_of == i for i, x in enumerate(self.spaces.each_policy())}
        self._unbatchers = {
            prefix: unbatcher(player.spaces.env.action)
            for prefix, player in zip(self._seats_of, players, strict=True)
        }
        self._has_started = False

    def explore(self, places: Array, seed: int | None) -> None:
        for i, player in enumerate(self.players):
            player.explore(places, None if seed is None else seed + i)

    def see(self, rows: Array, observations: Parts, starts: Array, rewards: Array) -> None:
        if not self._has_started:
            self._has_started = True
            for prefix, player in zip(self._seats_of, self.players, strict=True):
                player.start(own_parts(prefix, observations))
        for prefix, player, seats in self._among(self.players, rows):
            with _keeping_memory(player, ~seats):
                player.see(own_parts(prefix, observations), starts, rewards)

    def act(self, rows: Array) -> dict[int, Any]:
        """Returns the action of each seat, all of which must have been in the last `see`."""
        actions: dict[int, Any] = {}
        for prefix, player, seats in self._among(self.players, rows):
            with _keeping_memory(player, ~seats):
                player.begin()
                chosen = player.choose(~seats)
            each = self._unbatchers[prefix]({name: x[seats] for name, x in chosen.items()})
            actions |= zip(np.flatnonzero(seats).tolist(), each, strict=True)
        return actions

    def _among(
        self, players: Sequence[_Player], rows: Array
    ) -> Iterator[tuple[str, _Player, Array]]:
        """Yields the prefix, the player and the seats of each policy that has any of the `rows`."""
        for player, (prefix, own) in zip(players, self._seats_of.items(), strict=True):
            if (seats := rows & own).any():
                yield prefix, player, seats


def own_parts(prefix: str, observations: Parts) -> Parts:
    return {name: x for name, x in unprefixed(prefix, observations).items() if name != STATE}


@contextmanager
def _keeping_memory(player: Player, rows: Array) -> Iterator[None]:
    kept = [x[rows] for x in player.memory]
    yield
    for array, before in zip(player.memory, kept, strict=True):
        array[rows] = before
