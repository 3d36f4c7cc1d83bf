"""The actors that have registered with this incarnation, and the store's replica for each."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from pronk.runtime.address import Address
from pronk.v1.learner_service_pb2 import Identity

MAX_ACTORS = 2**14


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
        self._by_number: dict[int, RegisteredActor] = {}
        self._by_slot: dict[int, RegisteredActor] = {}

    def register(self, wanted_slot: int | None = None) -> tuple[Identity, RegisteredActor] | None:
        """Returns a new identity, with the slot that was asked for or else the lowest free one.

        Returns None if every slot is taken.
        """

        def is_free(slot: int) -> bool:
            holder = self._by_slot.get(slot)
            return not (holder and (holder.streams or holder.is_registering))

        slot = wanted_slot
        if slot is None or slot not in self._slots or not is_free(slot):
            slot = next(filter(is_free, self._slots), None)
        if slot is None:
            return None
        if slot in self._by_slot:
            del self._by_number[self._by_slot[slot].number]
        self._registrations += 1
        actor = RegisteredActor(self._registrations, slot)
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
