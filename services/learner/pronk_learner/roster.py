"""The identities that this incarnation has given out."""

from collections import OrderedDict
from dataclasses import dataclass

from pronk.v1.learner_service_pb2 import Identity

_MOST_ABSENT = 10_000


@dataclass(eq=False)
class Member:
    """What the learner remembers of an actor from one stream to the next."""

    number: int
    last_sequence: int = 0
    streams: int = 0


class Roster:
    """Forgets those that have been absent longest, so that churn can't fill the memory."""

    def __init__(self, run: str, incarnation: int) -> None:
        self._run = run
        self._incarnation = incarnation
        self._registrations = 0
        self._present: dict[int, Member] = {}
        self._absent: OrderedDict[int, Member] = OrderedDict()

    def __len__(self) -> int:
        """The actors that have a stream open."""
        return len(self._present)

    def register(self) -> Identity:
        self._registrations += 1
        self._note_absent(Member(self._registrations))
        return Identity(run=self._run, incarnation=self._incarnation, number=self._registrations)

    def join(self, identity: Identity) -> Member | None:
        """Notes a new stream. None if the identity is not one of those remembered."""
        if (identity.run, identity.incarnation) != (self._run, self._incarnation):
            return None
        member = self._present.get(identity.number) or self._absent.pop(identity.number, None)
        if member:
            member.streams += 1
            self._present[member.number] = member
        return member

    def leave(self, member: Member) -> None:
        member.streams -= 1
        if not member.streams:
            self._note_absent(self._present.pop(member.number))

    def _note_absent(self, member: Member) -> None:
        self._absent[member.number] = member
        if len(self._absent) > _MOST_ABSENT:
            self._absent.popitem(last=False)
