"""A chunk: T steps of N environments. protos/pronk/v1/chunk.proto says what each column means."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from gymnasium.spaces import Box

from pronk.data.columns import map_columns
from pronk.data.nesting import Parts
from pronk.data.spaces import Array, Spaces, is_choice, shape_of, value_range, width_of
from pronk.errors import InputError
from pronk.host.ram import check_memory, gibibytes

StateShapes = Mapping[str, tuple[int, ...]]
"""The shape of each tensor in one environment's recurrent state, or in a step's extras."""

MOST_CHUNK_BYTES = int(0.99 * 2**30)
"""A chunk travels as one message of at most 1 GiB."""


class Chunk(NamedTuple):
    """Time-major columns, whose second axis is the environment."""

    observations: Parts
    actions: Parts
    log_probs: Array
    rewards: Array
    terminated: Array
    truncated: Array
    reset: Array
    valid: Array
    state: Parts
    return_so_far: Array
    extras: Parts

    @property
    def envs(self) -> int:
        return int(self.valid.shape[1])

    @property
    def steps(self) -> int:
        """How many of its steps are real."""
        return int(np.count_nonzero(self.valid))

    def split(self, envs: int) -> tuple["Chunk", "Chunk"]:
        """Views of the first `envs` environments and of the rest."""
        head = map_columns(lambda column: column[:, :envs], self)
        return Chunk(*head), Chunk(*map_columns(lambda column: column[:, envs:], self))

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        """A copy with the environments of all `chunks` side by side."""
        return cls(*map_columns(lambda *columns: np.concatenate(columns, axis=1), *chunks))


class Episodes(NamedTuple):
    """The whole episodes that ended in a chunk."""

    returns: Sequence[float] = ()
    lengths: Sequence[int] = ()
    latest_return_mean: float | None = None
    """The mean of each environment's latest return, once all of the actor's have one."""
    info: Sequence[float] = ()
    """For each episode in turn, its value of each of `env.metrics`, or NaN for none."""


class Column(NamedTuple):
    """The form of one of a chunk's arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def observation_layout(spaces: Spaces, steps: int, envs: int) -> dict[str, Column]:
    """A stack has the first observation's frames, and then the newest of each later one."""
    layout = {}
    for name, leaf in spaces.observations.items():
        first = shape_of(leaf)[0] if name in spaces.stacked else 1
        layout[name] = Column(
            (first + steps, envs, *spaces.frame_shape(name)), np.dtype(leaf.dtype)
        )
    return layout


class Shaped(Protocol):
    """What a network adds to a chunk."""

    @property
    def state_shapes(self) -> StateShapes: ...

    @property
    def extra_shapes(self) -> StateShapes: ...


def chunk_layout(
    spaces: Spaces, network: Shaped, steps: int, envs: int
) -> dict[str, Column | dict[str, Column]]:
    """The form of every column in a run's chunks, by field."""

    def column(rows: int, dtype: Any, shape: tuple[int, ...] = ()) -> Column:
        return Column((rows, envs, *shape), np.dtype(dtype))

    return {
        "observations": observation_layout(spaces, steps, envs),
        "actions": {
            name: column(steps, np.float32 if isinstance(leaf, Box) else np.int64, shape_of(leaf))
            for name, leaf in spaces.actions.items()
        },
        **dict.fromkeys(["log_probs", "rewards"], column(steps, np.float32)),
        **dict.fromkeys(["terminated", "truncated", "reset", "valid"], column(steps, np.bool_)),
        "state": {
            name: column(1, np.float32, shape) for name, shape in network.state_shapes.items()
        },
        "return_so_far": column(1, np.float32),
        "extras": {n: column(steps, np.float32, x) for n, x in network.extra_shapes.items()},
    }


def chunk_bytes(spaces: Spaces, network: Shaped, steps: int, envs: int) -> int:
    return sum(_bytes_by_field(spaces, network, steps, envs).values())


def check_chunk_size(spaces: Spaces, network: Shaped, steps: int, envs: int) -> None:
    """Refuses a chunk that no message could hold."""
    sizes = _bytes_by_field(spaces, network, steps, envs)
    if (size := sum(sizes.values())) <= MOST_CHUNK_BYTES:
        return
    if 2 * sizes["state"] > size:
        advice = "model.core_size or model.gtrxl.memory_steps"
    else:
        advice = "algo.unroll_steps" + ", or add the connector resize" * spaces.has_images
    raise InputError(
        f"a chunk would take {gibibytes(size)}, and a message can have 1 GiB; lower "
        f"actors.envs_per_actor or {advice}"
    )


def _bytes_by_field(spaces: Spaces, network: Shaped, steps: int, envs: int) -> dict[str, int]:
    return {
        field: form.nbytes if isinstance(form, Column) else sum(x.nbytes for x in form.values())
        for field, form in chunk_layout(spaces, network, steps, envs).items()
    }


def blank_chunk(spaces: Spaces, network: Shaped, steps: int, envs: int = 1) -> Chunk:
    """No step of it is valid, and yet a network can take it."""
    check_chunk_size(spaces, network, steps, envs)
    # Whoever fills it also holds each step's noise and policy outputs, and one step's inputs.
    outputs, inputs = (
        sum(map(width_of, x.values())) for x in (spaces.actions, spaces.observations)
    )
    check_memory(
        chunk_bytes(spaces, network, steps, envs) + 4 * envs * (3 * steps * outputs + inputs),
        f"a rollout of {steps:,} steps in {envs:,} environments",
        "lower actors.envs_per_actor or algo.unroll_steps",
    )
    layout = chunk_layout(spaces, network, steps, envs)
    chunk = Chunk(*map_columns(lambda column: np.zeros(*column), layout.values()))
    for name, leaf in spaces.observations.items():
        if is_choice(leaf):
            chunk.observations[name][:] = value_range(leaf)[0]
    return chunk
