"""One actor's open stream, with the grants that it has asked for and those that it holds."""

import asyncio
from collections import deque

from pronk.v1 import learner_service_pb2 as pb
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.credit import ActorCredit
from pronk_learner.ingest.pacing import ActorPace
from pronk_learner.ingest.registry import RegisteredActor, Replica


class Stream:
    """The credit pool deals in single grants, so a stream has one `ActorCredit` for each."""

    def __init__(self, actor: RegisteredActor, pace: ActorPace) -> None:
        self.actor = actor
        self.pace = pace
        self.rank = pace.rank
        self.credits = [ActorCredit(pace.rank, actor.slot)]
        self.asking: set[ActorCredit] = set()
        self.granted: deque[ActorCredit] = deque()
        """The unanswered grants, oldest first."""
        self.answers = 0
        self.refused_sequence: int | None = None
        """The latest chunk that has to be sent again. Those after it must wait for it."""
        self.is_moving = False
        self.replica: Replica | None = None
        self.held_batches: int | None = None
        """The version of the weights that a grant last carried."""
        self.outbox: asyncio.Queue[pb.StreamChunksResponse | None] = asyncio.Queue()
        """Messages to send to the actor. None ends the stream."""

    @property
    def chunk_seconds(self) -> float:
        return self.credits[0].chunk_seconds

    @property
    def missing_grants(self) -> int:
        """How many more it should ask for. It is negative if it has too many."""
        wanted = 0 if self.is_moving else self.pace.grants
        return wanted - len(self.asking) - len(self.granted)

    def begin_asking(self) -> ActorCredit:
        unused = [x for x in self.credits if x not in self.asking and x not in self.granted]
        credit = unused[0] if unused else ActorCredit(self.rank, self.actor.slot)
        if not unused:
            self.credits.append(credit)
        self.asking.add(credit)
        return credit

    def note_grant(self, credit: ActorCredit) -> None:
        self.asking.remove(credit)
        self.granted.append(credit)
        self.pace.waited_for_since = self.granted[0].granted_at

    def require_grant(self) -> None:
        if not self.granted:
            raise MalformedError("chunk: sent without a grant")

    def note_answer(self) -> ActorCredit:
        """Returns the credit of the grant that has been answered."""
        self.answers += 1
        credit = self.granted.popleft()
        self.pace.waited_for_since = self.granted[0].granted_at if self.granted else None
        return credit

    def is_out_of_order(self, sequence: int) -> bool:
        refused = self.refused_sequence
        return refused is not None and self.actor.last_sequence < refused < sequence
