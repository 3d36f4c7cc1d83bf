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
    """Assigns each actor a replica to fetch weights from.

    An actor keeps its replica until that fails, or has two more actors than another replica.
    """

    def __init__(self) -> None:
        self.current: set[Replica] = set()
        """The replicas that the learner is successfully publishing to."""
        self._actors: Counter[Replica | None] = Counter()

    def assign(self, previous: Replica | None) -> Replica | None:
        """Returns the replica for an actor that has used `previous` until now."""
        self.release(previous)
        chosen = min(self.current, key=lambda r: (self._actors[r], r != previous, r), default=None)
        if chosen:
            self._actors[chosen] += 1
        return chosen

    def release(self, previous: Replica | None) -> None:
        self._actors -= Counter([previous])
