"""Random legal actions for the seats of a multi-agent environment."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from pronk.data.nesting import unbatcher
from pronk.data.seats import policy_of_each
from pronk.data.spaces import MASK, Array, Leaf, is_choice, shape_of, value_range
from pronk.envs.games.seats import Games


class RandomPlay:
    """Takes every legal choice with equal probability, and samples other actions' spaces."""

    def __init__(self, games: Games, seed: int) -> None:
        self._games, self._random = games, np.random.default_rng(seed)
        self._policies = copy.deepcopy(games.spaces.parts().each_policy())
        self._policy_of = policy_of_each(games.spaces.agents, games.seats)
        self._unbatchers = [unbatcher(own.env.action) for own in self._policies.values()]
        for own in self._policies.values():
            for leaf in own.actions.values():
                leaf.seed(int(self._random.integers(2**31)))

    def act(self, rows: Array) -> dict[int, Any]:
        """Returns an action for each seat where `rows` [N] is true."""
        actions: dict[int, Any] = {}
        for policy, (prefix, own) in enumerate(self._policies.items()):
            if not len(seats := np.flatnonzero(rows & (self._policy_of == policy))):
                continue
            scores = self._random.random((len(seats), own.choices.sum()))
            if MASK in own.observations:
                scores += self._games.observations[prefix + MASK][seats]
            by_element = iter(np.split(scores, own.choices.cumsum()[:-1], axis=1))
            parts = {name: _sample(x, len(seats), by_element) for name, x in own.actions.items()}
            actions |= zip(seats.tolist(), self._unbatchers[policy](parts), strict=True)
        return actions


def _sample(leaf: Leaf, count: int, scores: Iterator[Array]) -> Array:
    """`scores` yields an array [count, choices] for each element of the discrete actions."""
    if not is_choice(leaf):
        return np.array([leaf.sample() for _ in range(count)])
    starts = value_range(leaf)[0]
    chosen = np.stack([next(scores).argmax(axis=1) for _ in range(starts.size)], axis=1)
    return np.asarray(chosen.reshape(count, *shape_of(leaf)) + starts, leaf.dtype)
