"""Shares the actors among the weight store's replicas."""

from collections import Counter
from typing import NamedTuple

from pronk.service.address import Address


class Replica(NamedTuple):
    """One process of the weight store."""

    address: Address
    name: str
    """The host that the address was resolved from."""


class Replicas:
    """An actor stays with its replica until that fails, or has two more actors than another."""

    def __init__(self) -> None:
        self.current: set[Replica] = set()
        """Those that the learner is keeping current."""
        self._actors: Counter[Replica | None] = Counter()

    def assign(self, held: Replica | None) -> Replica | None:
        """The replica for an actor that has had `held` until now."""
        self.release(held)
        chosen = min(self.current, key=lambda r: (self._actors[r], r != held, r), default=None)
        if chosen:
            self._actors[chosen] += 1
        return chosen

    def release(self, held: Replica | None) -> None:
        self._actors -= Counter([held])
