"""The chunk that an actor sends to the learner, and the shapes and sizes of its arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from gymnasium.spaces import Box

from pronk.data.nesting import Parts
from pronk.data.spaces import STATE, Array, Spaces, is_choice, shape_of, value_range, width_of
from pronk.data.trees import map_columns
from pronk.errors import InputError
from pronk.host.resources import check_memory, gibibytes

StateShapes = Mapping[str, tuple[int, ...]]
"""The shape of each tensor in one environment's recurrent state, or in a step's extras."""

TASK = "pronk.task"
"""The extra that holds the index of each column's task, in a run with several."""

POLICY = "pronk.policy"
"""The extra that holds the index of each column's policy, in a run with several."""

UNROLL_ID = "pronk.unroll_id"
"""The extra that numbers each column for R2D2, as the three digits that `unroll_id` gives."""
_DIGIT_SHIFTS, _DIGIT_MASK = np.array([0, 21, 42]), 2**21 - 1

MAX_CHUNK_BYTES = int(0.99 * 2**30)
"""The size limit of a chunk, which is sent as one message of at most 1 GiB."""


class Chunk(NamedTuple):
    """T consecutive steps from each of an actor's N environments, as time-major NumPy arrays.

    All steps were taken with the same weights. The learner joins chunks into a `Batch`, whose
    docstring explains dummy steps. protos/pronk/v1/chunk.proto defines the wire format.
    """

    observations: Parts
    """[T + 1, N, ...] for each part of the observation, after the observation connectors.

    A stack of K frames is stored as [T + K, N, ...]: the K frames of the first observation, and
    then the newest frame of each later one.
    """
    actions: Parts
    """[T, N, ...] for each part of the action, as sampled: float32 for a Box, otherwise int64."""
    log_probs: Array
    """float32 [T, N]: each action's log-probability under the actor's policy."""
    rewards: Array
    """float32 [T, N]: each step's reward, as the environment gave it."""
    terminated: Array
    """bool [T, N]: the return ends here, with no bootstrapping. A lost Atari life can set it."""
    truncated: Array
    """bool [T, N]: the episode was cut short at this step. `terminated` wins if both are set."""
    reset: Array
    """bool [T, N]: observation t + 1 starts an episode, which clears frame stacks and state."""
    valid: Array
    """bool [T, N]: false on dummy steps, which must not be trained on or counted."""
    state: Parts
    """float32 [1, N, ...] by name: the recurrent state at observation 0. Empty without a core."""
    return_so_far: Array
    """float32 [1, N]: the episode's raw rewards before step 0, each discounted by its age."""
    extras: Parts
    """float32 [T, N, ...] by name: any other values that `PolicyNetwork.record` returned."""

    @property
    def envs(self) -> int:
        return int(self.valid.shape[1])

    @property
    def steps(self) -> int:
        """The number of valid steps."""
        return int(np.count_nonzero(self.valid))

    def split(self, envs: int) -> tuple["Chunk", "Chunk"]:
        """Returns views of the first `envs` environments and of the rest."""
        head = map_columns(lambda column: column[:, :envs], self)
        return Chunk(*head), Chunk(*map_columns(lambda column: column[:, envs:], self))

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        """Concatenates `chunks` along the environment axis."""
        return cls(*map_columns(lambda *columns: np.concatenate(columns, axis=1), *chunks))


class Result(NamedTuple):
    """How one game against an opponent ended."""

    opponent: str
    outcome: int
    """1 if the policy that is being trained won, -1 if it lost, and 0 for a draw."""


class Episodes(NamedTuple):
    """Statistics of the episodes that ended during a chunk."""

    returns: Sequence[float] = ()
    lengths: Sequence[int] = ()
    latest_return_mean: float | None = None
    """The mean of each environment's latest return, or None until each has ended an episode."""
    info: Sequence[float] = ()
    """The values of `env.metrics`, flattened episode by episode. A missing value is NaN."""
    successes: Sequence[bool] = ()
    """Whether each ended with a true `is_success`. It is empty until the actor sees that key."""
    tasks: Sequence[int] = ()
    """The index of each episode's task. It is empty if there is only one task."""
    revision: int = 0
    """How often `env.attributes` had changed when these episodes began."""
    outdated: int = 0
    """How many others ended, which are left out because they began before the latest change."""
    group_returns: Mapping[str, Sequence[float]] = {}
    """With several agents, the returns of each agent and policy, by their keys in the logs."""
    results: Sequence[Result] = ()
    """In self-play, the results of the games that had an opponent."""


class Column(NamedTuple):
    """The shape and dtype of one of a chunk's arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def unroll_id(numbers: Array) -> Array:
    """Splits 63-bit `numbers` [N] into digits [N, 3] that float32 holds exactly."""
    return np.asarray(numbers[:, None] >> _DIGIT_SHIFTS & _DIGIT_MASK, np.float32)


def unroll_numbers(ids: Array) -> Array:
    """The inverse of `unroll_id`."""
    return np.asarray((ids.clip(0, _DIGIT_MASK).astype(np.int64) << _DIGIT_SHIFTS).sum(axis=1))


def observation_layout(spaces: Spaces, steps: int, envs: int) -> dict[str, Column]:
    """Returns the shape and dtype of each observation part. Stacks store each frame only once."""
    layout = {}
    for name, leaf in spaces.observations.items():
        first = shape_of(leaf)[0] if name in spaces.stacked else 1
        layout[name] = Column(
            (first + steps, envs, *spaces.frame_shape(name)), np.dtype(leaf.dtype)
        )
    return layout


class Shaped(Protocol):
    """Any network that declares the shapes of its recurrent state and its extras."""

    @property
    def state_shapes(self) -> StateShapes: ...

    @property
    def extra_shapes(self) -> StateShapes: ...


class Shapes(NamedTuple):
    """The `Shaped` of a chunk whose columns belong to several networks."""

    state_shapes: StateShapes
    extra_shapes: StateShapes

    @classmethod
    def of_all(cls, networks: Sequence[Shaped]) -> Self:
        if any(x.state_shapes != networks[0].state_shapes for x in networks):
            raise InputError("model.core should have the same `state_shapes` for every policy")
        extras = {name: shape for x in networks for name, shape in x.extra_shapes.items()}
        return cls(networks[0].state_shapes, extras)


def chunk_layout(
    spaces: Spaces, network: Shaped, steps: int, envs: int
) -> dict[str, Column | dict[str, Column]]:
    """Returns the shape and dtype of every array in a chunk, by field name."""

    def column(rows: int, dtype: Any, shape: tuple[int, ...] = ()) -> Column:
        return Column((rows, envs, *shape), np.dtype(dtype))

    extras = {**network.extra_shapes, **({TASK: ()} if spaces.env.tasks > 1 else {})}
    extras |= {POLICY: ()} if spaces.policies else {}
    observations = observation_layout(spaces, steps, envs)
    if spaces.env.state_size:
        observations[STATE] = column(steps + 1, np.float32, (spaces.env.state_size,))
    return {
        "observations": observations,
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
        "extras": {n: column(steps, np.float32, x) for n, x in extras.items()},
    }


def chunk_bytes(spaces: Spaces, network: Shaped, steps: int, envs: int) -> int:
    return sum(_bytes_by_field(spaces, network, steps, envs).values())


def check_chunk_size(spaces: Spaces, network: Shaped, steps: int, envs: int) -> None:
    """Raises InputError if a chunk would not fit in one message."""
    sizes = _bytes_by_field(spaces, network, steps, envs)
    size = sum(sizes.values())
    if size <= MAX_CHUNK_BYTES:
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
    """Allocates a chunk with no valid steps, whose observations are still legal network inputs."""
    check_chunk_size(spaces, network, steps, envs)
    # The actor also holds each step's noise and policy outputs, and one step's network inputs.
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
