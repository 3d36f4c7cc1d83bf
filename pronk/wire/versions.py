"""Orders versions of the weights, and splits serialized weights into pieces for sending."""

from collections.abc import Sequence

from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2 import Piece

PIECE_BYTES = 2**20
MAX_DIFFERENCES = 16
"""How many differences are kept. Applying more would cost an actor more than a blob does."""


def is_at_least(version: Version, oldest: Version) -> bool:
    """Whether `version` is `oldest`, or a newer one of the same run."""
    ours, theirs = (version.incarnation, version.batches), (oldest.incarnation, oldest.batches)
    return version.run == oldest.run and ours >= theirs


def split_blob(version: Version, blob: bytes, base: Version | None = None) -> list[Piece]:
    """Splits whole weights, or with `base` a difference from that version."""
    return [
        Piece(version=version, base=base, total_bytes=len(blob), data=blob[i : i + PIECE_BYTES])
        for i in range(0, len(blob), PIECE_BYTES)
    ]


def join_blob(pieces: Sequence[Piece]) -> bytes:
    return b"".join(piece.data for piece in pieces)
