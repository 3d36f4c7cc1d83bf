"""Chunks as `Chunk` messages."""

import math

import numpy as np
from gymnasium.spaces import Discrete

from pronk.chunk import Chunk, Episodes, chunk_layout
from pronk.spaces import Spaces
from pronk.v1 import chunk_pb2 as pb
from pronk.wire.tensors import MalformedError, read_tensor, write_tensor


def encode_chunk(chunk: Chunk, episodes: Episodes) -> pb.Chunk:
    """The message, for the sender to give a sequence number and a version."""
    message = pb.Chunk(episodes=pb.Episodes(**episodes._asdict()))
    for name, column in chunk._asdict().items():
        # Frames shrink a hundredfold; floats hardly at all.
        write_tensor(getattr(message, name), column, compress=column.dtype == np.uint8)
    return message


class ChunkDecoder:
    """Reads the chunks of one run, and refuses any that a loss couldn't safely take."""

    def __init__(self, spaces: Spaces, steps: int, envs: int) -> None:
        self._layout = chunk_layout(spaces, steps, envs)
        self._choices = int(spaces.action.n) if isinstance(spaces.action, Discrete) else None

    def __call__(self, message: pb.Chunk) -> tuple[Chunk, Episodes]:
        chunk = Chunk(
            **{
                name: read_tensor(getattr(message, name), column, name)
                for name, column in self._layout.items()
            }
        )
        if self._choices and not 0 <= chunk.actions.min() <= chunk.actions.max() < self._choices:
            raise MalformedError(f"actions: not all are from 0 to {self._choices - 1}")
        return chunk, _decode_episodes(message.episodes, chunk)


def _decode_episodes(message: pb.Episodes, chunk: Chunk) -> Episodes:
    latest = message.latest_return_mean if message.HasField("latest_return_mean") else None
    episodes = Episodes(list(message.returns), list(message.lengths), latest)
    ends = np.count_nonzero(chunk.terminated | chunk.truncated)
    if not len(episodes.returns) == len(episodes.lengths) <= ends:
        raise MalformedError(
            f"episodes: {len(episodes.returns)} returns and {len(episodes.lengths)} lengths "
            f"for {ends} ends"
        )
    if not math.isfinite(sum(episodes.returns, latest or 0.0)):
        raise MalformedError("episodes: holds a NaN or an infinity")
    return episodes
