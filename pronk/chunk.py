"""A chunk: T steps of N environments. protos/pronk/v1/chunk.proto says what each column means."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Discrete

from pronk.spaces import Array, Spaces


class Chunk(NamedTuple):
    """Time-major columns, whose second axis is the environment."""

    observations: Array
    actions: Array
    log_probs: Array
    rewards: Array
    terminated: Array
    truncated: Array
    reset: Array
    valid: Array

    @property
    def envs(self) -> int:
        return int(self.valid.shape[1])

    @property
    def steps(self) -> int:
        """How many of its steps are real."""
        return int(np.count_nonzero(self.valid))

    def split(self, envs: int) -> tuple["Chunk", "Chunk"]:
        """Views of the first `envs` environments and of the rest."""
        return Chunk._make(c[:, :envs] for c in self), Chunk._make(c[:, envs:] for c in self)

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        """A copy with the environments of all `chunks` side by side."""
        return cls._make(np.concatenate(columns, axis=1) for columns in zip(*chunks, strict=True))


class Episodes(NamedTuple):
    """The whole episodes that ended in a chunk."""

    returns: Sequence[float] = ()
    lengths: Sequence[int] = ()
    latest_return_mean: float | None = None
    """The mean of each environment's latest return, once all of the actor's have one."""


class Column(NamedTuple):
    """The form of one of a chunk's arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def chunk_layout(spaces: Spaces, steps: int, envs: int) -> dict[str, Column]:
    """The form of every column in a run's chunks, by name."""
    shape = spaces.observation.shape
    frames = (steps + shape[0], envs, *shape[1:]) if spaces.stacked else (steps + 1, envs, *shape)
    number = Column((steps, envs), np.dtype(np.float32))
    flag = Column((steps, envs), np.dtype(np.bool_))
    if isinstance(spaces.action, Discrete):
        actions = Column((steps, envs), np.dtype(np.int64))
    else:
        actions = Column((steps, envs, math.prod(spaces.action.shape)), np.dtype(np.float32))
    return {
        "observations": Column(frames, np.dtype(spaces.observation.dtype)),
        "actions": actions,
        "log_probs": number,
        "rewards": number,
        "terminated": flag,
        "truncated": flag,
        "reset": flag,
        "valid": flag,
    }
