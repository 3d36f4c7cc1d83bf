"""What the store keeps: one blob and the latest differences, and which of them a poll needs."""

import math
import time
from itertools import dropwhile

from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.version_pb2 import Version
from pronk.wire.versions import MAX_DIFFERENCES, is_at_least

# An actor that needed a blob may soon need another, and should not have to wait for each.
_WANT_BLOBS_SECONDS = 10.0


class Stored:
    """A blob or a difference, already split into `Poll` responses."""

    def __init__(self, pieces: list[pb.Piece]) -> None:
        self.responses = [pb.PollResponse(piece=piece) for piece in pieces]
        first = self.responses[0].piece
        self.version, self.base, self.size = first.version, first.base, first.total_bytes


class History:
    """The differences form an unbroken chain that ends at `newest`. The blob may be older."""

    def __init__(self) -> None:
        self.newest: Version | None = None
        self._blob: Stored | None = None
        self._chain: list[Stored] = []
        self._wants_blobs_until = -math.inf

    @property
    def wants_blob(self) -> bool:
        """Whether the learner should publish the newest version's blob."""
        has_it = self._blob is not None and self._blob.version == self.newest
        return not has_it and time.monotonic() < self._wants_blobs_until

    def holds(self, oldest: Version) -> bool:
        """Whether the stored weights are at least as new as `oldest`."""
        return self.newest is not None and is_at_least(self.newest, oldest)

    def add(self, pieces: list[pb.Piece]) -> None:
        """Stores a blob or a difference, and drops differences that would outweigh the blob."""
        new, is_difference = Stored(pieces), pieces[0].HasField("base")
        if (new.base if is_difference else new.version) != self.newest:
            self._chain = []
        if is_difference:
            self._chain = [*self._chain, new][-MAX_DIFFERENCES:]
        else:
            self._blob = new
        self.newest = new.version
        most_bytes = self._blob.size if self._blob else math.inf
        while len(self._chain) > 1 and sum(x.size for x in self._chain) > most_bytes:
            del self._chain[0]

    def answer(self, request: pb.PollRequest) -> list[Stored]:
        """Returns what brings the actor to the newest version, or [] if it must wait.

        If the actor needs a blob, this asks the learner for them.
        """
        if not self.holds(request.oldest):
            return []
        if chain := self._chain_from(request.held):
            return chain
        if self._blob and self._blob.version == self.newest:
            if time.monotonic() < self._wants_blobs_until:
                self._want_blobs()
            return [self._blob]
        if self._blob and (chain := self._chain_from(self._blob.version)):
            return [self._blob, *chain]
        self._want_blobs()
        return []

    def _chain_from(self, base: Version) -> list[Stored]:
        return list(dropwhile(lambda difference: difference.base != base, self._chain))

    def _want_blobs(self) -> None:
        self._wants_blobs_until = time.monotonic() + _WANT_BLOBS_SECONDS
