"""A built-in policy's whole step as one ONNX graph, for a batch of any size. It needs no torch.

A checkpoint holds the graph, whose inputs and outputs are those of an exported model (see
docs/how-to/policies.md). It also has these:
    inputs: `weight/NAME`, and random numbers named `uniform/NUMBER` or `normal/NUMBER`;
    outputs: `sampled/NAME`, for each action and next state when actions are sampled.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pronk.accel.onnx_messages import dtype_of, onnx, tensor
from pronk.accel.session import plain_session
from pronk.data.nesting import Parts, prefixed
from pronk.data.spaces import MASK, Array
from pronk.errors import InputError

START = "episode_start"
REWARD = "reward"
STATE = "state."
NEXT = "next_"
VALUE = "value"
IS_VALID = "is_valid"
WEIGHT = "weight/"
SAMPLED = "sampled/"
DRAWS = "uniform/", "normal/"

Form = tuple[tuple[int, ...], np.dtype[Any]]
"""The shape of one row of a batch, and its dtype."""


def part_name(side: str, part: str) -> str:
    """Returns the graph's name for a part of the observation or the action."""
    return part if part in (side, MASK) else f"{side}.{part}"


class StepGraph:
    """The graph together with a checkpoint's weights."""

    def __init__(self, model: bytes, weights: Mapping[str, Array]) -> None:
        self._model = model
        self._weights = prefixed(WEIGHT, weights)
        self._sessions: dict[tuple[tuple[str, ...], int], Any] = {}
        graph = onnx.ModelProto.FromString(model).graph
        self.inputs = {x.name: _form(x) for x in graph.input if not x.name.startswith(WEIGHT)}
        self.outputs = [x.name for x in graph.output]

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts its own sessions."""
        return {**vars(self), "_sessions": {}}

    def run(self, outputs: tuple[str, ...], inputs: Parts, threads: int = 1) -> list[Array]:
        """Computes only `outputs`. The random inputs are needed if any of them is sampled."""
        session = self._sessions.get((outputs, threads))
        if session is None:
            session = self._sessions[outputs, threads] = start(self.model_of(outputs), threads)
        results: list[Array] = session.run(outputs, inputs)
        return results

    def model_of(self, outputs: Sequence[str]) -> onnx.ModelProto:
        """Returns a model that has the weights, and only the operations that `outputs` need."""
        model = onnx.ModelProto.FromString(self._model)
        graph = model.graph
        needed = set(outputs)
        for number in reversed(range(len(graph.node))):
            if needed.isdisjoint(graph.node[number].output):
                del graph.node[number]
            else:
                needed.update(graph.node[number].input)

        samples = any(name.startswith(SAMPLED) for name in outputs)
        given = {name for name in self.inputs if samples or not name.startswith(DRAWS)}
        for values, kept in ((graph.input, given), (graph.output, outputs)):
            _keep(values, kept)
        _keep(graph.initializer, needed)
        graph.initializer.extend(tensor(n, x) for n, x in self._weights.items() if n in needed)
        return model


def start(model: onnx.ModelProto, threads: int = 1) -> Any:
    """Returns a session of a model. A model that refers to a file is refused."""
    try:
        return plain_session(model.SerializeToString(), threads)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise InputError(f"ONNX Runtime can't load the checkpoint's graph: {error}") from None


def _keep(values: Any, names: Sequence[str] | set[str]) -> None:
    for number in reversed(range(len(values))):
        if values[number].name not in names:
            del values[number]


def _form(value: onnx.ValueInfoProto) -> Form:
    kind = value.type.tensor_type
    return tuple(x.dim_value for x in kind.shape.dim[1:]), dtype_of(kind.elem_type)
