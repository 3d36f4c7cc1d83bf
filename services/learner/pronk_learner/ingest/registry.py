"""The actors that have registered with this incarnation, and the store's replica for each."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from pronk.runtime.address import Address
from pronk.v1.learner_service_pb2 import Identity
from pronk_learner.state import clock

MAX_ACTORS = 2**14
_SECONDS_TO_LET_GO = 45.0
"""An actor notices a silent connection in 15 seconds, waits 15 more, and closes what it has."""


@dataclass(eq=False)
class RegisteredActor:
    """What the learner remembers of an actor from one stream to the next."""

    number: int
    slot: int
    """A small number that no other connected actor has. It sets the environments' indexes."""
    is_registering: bool = True
    """Whether its Register call is still open, which shows it is alive even with no stream."""
    host: str = ""
    last_sequence: int = 0
    """The sequence number of its last accepted chunk, used to ignore duplicates."""
    streams: int = 0
    may_leave_silently: bool = False
    """Whether leaving isn't a crash: it has had no grant yet, or has reported its own failure."""
    seen_at: float = -math.inf
    """When its latest call ended."""
    slot_free_at: float = -math.inf
    """When the slot's previous holder must have closed its environments."""


class ActorRegistry:
    """Assigns each actor an identity and a slot.

    An actor that has left is forgotten when another takes its slot, so the registry stays bounded.
    """

    def __init__(
        self, run: str, incarnation: int, first_slot: int = 0, capacity: int = MAX_ACTORS
    ) -> None:
        self.capacity = min(capacity, MAX_ACTORS)
        self.run = run
        self._incarnation = incarnation
        self._slots = range(first_slot, first_slot + self.capacity)
        self._registrations = 0
        self._earlier_actors_until = -math.inf
        self._by_number: dict[int, RegisteredActor] = {}
        self._by_slot: dict[int, RegisteredActor] = {}

    def expect_earlier_actors(self) -> None:
        """Notes that the previous incarnation's actors may be alive on other machines."""
        self._earlier_actors_until = clock.now() + _SECONDS_TO_LET_GO

    def register(
        self, wanted_slot: int | None = None, host: str = "", taken_slots: Collection[int] = ()
    ) -> tuple[Identity, RegisteredActor] | None:
        """Returns a new identity, with the slot that was asked for or else the lowest free one.

        Returns None if every slot is taken.
        """

        def is_free(slot: int) -> bool:
            holder = self._by_slot.get(slot)
            is_held = holder and (holder.streams or holder.is_registering)
            return not is_held and slot not in taken_slots

        slot = wanted_slot
        if slot is None or slot not in self._slots or not is_free(slot):
            slot = next(filter(is_free, self._slots), None)
        if slot is None:
            return None
        free_at = -math.inf if slot == wanted_slot else self._earlier_actors_until
        if previous := self._by_slot.get(slot):
            del self._by_number[previous.number]
            free_at = previous.slot_free_at
            if previous.host != host:
                free_at = max(free_at, previous.seen_at + _SECONDS_TO_LET_GO)
        self._registrations += 1
        actor = RegisteredActor(self._registrations, slot, host=host, slot_free_at=free_at)
        self._by_number[actor.number] = self._by_slot[slot] = actor
        return Identity(run=self.run, incarnation=self._incarnation, number=actor.number), actor

    def join(self, identity: Identity) -> RegisteredActor | None:
        """Counts a new stream of this actor and returns the actor, or None if it is unknown."""
        if actor := self.find(identity):
            actor.streams += 1
        return actor

    def find(self, identity: Identity) -> RegisteredActor | None:
        is_ours = (identity.run, identity.incarnation) == (self.run, self._incarnation)
        return self._by_number.get(identity.number) if is_ours else None

    def leave(self, actor: RegisteredActor) -> None:
        actor.streams -= 1
        actor.seen_at = clock.now()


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
