"""Chunks as `Chunk` messages."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from pronk.algorithms.size_limits import check_training
from pronk.config.run import Config
from pronk.data.chunk import (
    TASK,
    Chunk,
    Column,
    Episodes,
    Result,
    Shaped,
    chunk_bytes,
    chunk_layout,
)
from pronk.data.seats import return_groups
from pronk.data.spaces import Array, Spaces, value_range
from pronk.v1 import chunk_pb2 as pb
from pronk.v1.tensor_pb2 import Tensor
from pronk.wire.tensors import MalformedError, check_finite, read_tensor, write_tensor

_MIN_COMPRESSED_BYTES = 2**12


def encode_chunk(chunk: Chunk, episodes: Episodes) -> pb.Chunk:
    """Returns the chunk's message. The sender still has to set its sequence and version."""
    nested: dict[str, Any] = {
        "group_returns": {key: pb.Returns(values=x) for key, x in episodes.group_returns.items()},
        "results": [pb.Result(**result._asdict()) for result in episodes.results],
    }
    message = pb.Chunk(episodes=pb.Episodes(**episodes._asdict() | nested))
    for field, value in chunk._asdict().items():
        if isinstance(value, Mapping):
            for name, column in value.items():
                _write(getattr(message, field)[name], column)
        else:
            _write(getattr(message, field), value)
    return message


def _write(message: Tensor, column: Array) -> None:
    # Frames, masks and text shrink a hundredfold; floats hardly at all.
    shrinks = column.itemsize == 1 or column.dtype == np.int32
    compress = shrinks and column.nbytes >= _MIN_COMPRESSED_BYTES
    write_tensor(message, column, compress=compress)


class ChunkDecoder:
    """Decodes one run's chunks, and raises `MalformedError` for any that is unsafe to train on."""

    def __init__(self, config: Config, spaces: Spaces, network: Shaped) -> None:
        check_training(config, spaces, network)
        steps, envs = self._size = config.algo.unroll_steps, config.actors.envs_per_actor
        self._layout = chunk_layout(spaces, network, steps, envs)
        self.chunk_bytes = chunk_bytes(spaces, network, steps, envs)
        self._metrics, self._tasks = len(config.env.metrics), spaces.env.tasks
        self._groups = return_groups(spaces.env.agents).keys()
        self._ranges = {}
        for field in ("observations", "actions"):
            for name, leaf in getattr(spaces, field).items():
                if not isinstance(leaf, Box):
                    start, counts = value_range(leaf)
                    start *= field == "observations"  # Actions travel as sampled, from 0.
                    self._ranges[field, name] = start, start + counts - 1

    def __call__(self, message: pb.Chunk) -> tuple[Chunk, Episodes]:
        chunk = Chunk(*(_read(getattr(message, f), form, f) for f, form in self._layout.items()))
        for (field, name), (low, high) in self._ranges.items():
            values = getattr(chunk, field)[name]
            if (values < low).any() or (values > high).any():
                raise MalformedError(f"{field}: {name}: not all are from {low} to {high}")
        if self._tasks > 1 and not np.isin(chunk.extras[TASK], np.arange(self._tasks)).all():
            raise MalformedError(f"extras: {TASK}: not all are from 0 to {self._tasks - 1}")
        ends = int(np.count_nonzero(chunk.terminated | chunk.truncated))
        return chunk, self.episodes(message.episodes, ends)

    def steps(self, by_env: Sequence[int]) -> list[int]:
        """Checks the valid steps of a chunk that another rank holds."""
        steps, envs = self._size
        if len(by_env) != envs or max(by_env) > steps:
            raise MalformedError(f"held: expected up to {steps} steps for each of {envs}")
        return list(by_env)

    def episodes(self, message: pb.Episodes, ends: int) -> Episodes:
        latest = message.latest_return_mean if message.HasField("latest_return_mean") else None
        returns, lengths = list(message.returns), list(message.lengths)
        each = list(message.info), list(message.successes), list(message.tasks)
        if self._groups:  # A game may end long after the last step that is trained on.
            ends = len(returns) + message.outdated
        groups = {key: list(x.values) for key, x in message.group_returns.items()}
        results = [Result(x.opponent, x.outcome) for x in message.results]
        outdated = min(message.outdated, ends)
        episodes = Episodes(
            returns, lengths, latest, *each, message.revision, outdated, groups, results
        )
        count = len(episodes.returns)
        if (
            not count == len(episodes.lengths) <= ends
            or len(episodes.info) != count * self._metrics
        ):
            raise MalformedError(
                f"episodes: {count} returns, {len(episodes.lengths)} lengths and "
                f"{len(episodes.info)} values of info, for {ends} ends"
            )
        if len(episodes.successes) not in (0, count):
            raise MalformedError(f"episodes: {len(episodes.successes)} successes for {count}")
        wanted_tasks = count if self._tasks > 1 else 0
        if len(episodes.tasks) != wanted_tasks or max(episodes.tasks, default=0) >= self._tasks:
            raise MalformedError(f"episodes: expected {wanted_tasks} tasks below {self._tasks}")
        if groups.keys() - self._groups or any(abs(x.outcome) > 1 for x in results):
            raise MalformedError("episodes: an agent, a policy or an outcome is unknown")
        given = [x for x in episodes.info if not math.isnan(x)]
        given += [x for values in groups.values() for x in values]
        check_finite(np.array([*episodes.returns, latest or 0.0, *given]), "episodes")
        return episodes


def _read(message: Any, form: Column | dict[str, Column], field: str) -> Any:
    if isinstance(form, Column):
        return read_tensor(message, form, field)
    if set(message) != form.keys():
        raise MalformedError(f"{field}: expected the parts {sorted(form)}, got {sorted(message)}")
    return {name: read_tensor(message[name], x, f"{field}: {name}") for name, x in form.items()}
