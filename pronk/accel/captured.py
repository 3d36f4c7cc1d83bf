"""Replays a function of tensors as one graph: in ONNX Runtime on a CPU, or as a CUDA graph."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor

from pronk.accel.cuda_graph import CudaGraph
from pronk.accel.nodes import UntraceableError
from pronk.accel.onnx_model import checked_session, graph_of
from pronk.accel.private import can_intercept
from pronk.accel.tracer import Tracer
from pronk.data.trees import map_leaves, tree_leaves, with_leaves

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_ARGUMENT_BYTES = 2**25
"""On a CPU, a graph of more would save little time, and would keep several copies of them."""


class Captured(Generic[Arguments, Result]):
    """Calls `function` as it is, until `enable` is called.

    From then on its Python code runs only while it is captured. So it must do nothing but tensor
    operations, on its arguments and on tensors that are never replaced. Its arguments and results
    may be nested, and only their tensors may vary. A call with other shapes runs in torch.
    """

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function: Callable[..., Result] = function
        self._device: torch.device | None = None
        self._shapes: list[torch.Size] = []
        self._graph: _OnnxGraph | CudaGraph | None = None
        self.replays = 0
        """The number of calls that the graph has answered."""

    def enable(self, device: torch.device) -> None:
        """Captures the next call, unless that needs the tracer and this torch doesn't suit it."""
        if device.type != "cpu" or can_intercept():
            self._device = device

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if self._device is None:
            return self._function(*args, **kwargs)
        tensors = tree_leaves((args, kwargs), Tensor)
        try:
            graph = self._graph or self._capture((args, kwargs), self._device)
            has_same_shapes = [x.shape for x in tensors] == self._shapes
            outputs = graph.run(tensors) if has_same_shapes else None
            if outputs:
                self.replays += graph.is_ready
                return outputs[0]  # type: ignore[no-any-return]
        except UntraceableError as error:
            level = logging.INFO if self._device.type == "cpu" else logging.WARNING
            name = self._function.__qualname__
            log.log(level, "%s runs without a graph, because %s", name, error)
            self._device = self._graph = None
        return self._function(*args, **kwargs)

    def _capture(self, arguments: Any, device: torch.device) -> "_OnnxGraph | CudaGraph":
        size = sum(x.nbytes for x in tree_leaves(arguments, Tensor))
        if device.type == "cpu" and size > _MOST_ARGUMENT_BYTES:
            raise UntraceableError("it is too large")
        args, kwargs = map_leaves(lambda x: x.detach().to(device, copy=True), arguments, Tensor)
        buffers = tree_leaves((args, kwargs), Tensor)
        self._shapes = [x.shape for x in buffers]
        kind = _OnnxGraph if device.type == "cpu" else CudaGraph
        self._graph = kind(partial(self._function, *args, **kwargs), buffers)
        return self._graph


class _OnnxGraph:
    """A graph that reads the function's other tensors in place, and copies its changes back."""

    is_ready = True

    def __init__(self, function: Callable[[], Any], buffers: Sequence[Tensor]) -> None:
        def named_outputs() -> dict[str, Tensor]:
            self._result = function()
            return {f"result/{i}": x for i, x in enumerate(tree_leaves(self._result, Tensor))}

        arguments = {f"argument/{i}": x for i, x in enumerate(buffers)}
        trace = Tracer(arguments, has_state=True)
        trace.run(named_outputs)
        if not trace.outputs:
            raise UntraceableError("it has nothing to compute")
        if trace.inputs.keys() - arguments.keys() - trace.state.keys():
            raise UntraceableError("it draws random numbers")
        graph = graph_of(trace, optional=trace.inputs)
        self._session = session = checked_session(graph, trace, torch.get_num_threads())
        for name in trace.state.keys() & session.inputs.keys():
            session.bind(name, trace.state[name].numpy())
        inputs, outputs = session.inputs, session.outputs
        self._arguments = [(i, inputs[name]) for i, name in enumerate(arguments) if name in inputs]
        self._results = [x for name, x in outputs.items() if name.startswith("result/")]
        self._changes = [(x.numpy(), outputs[f"new {n}"]) for n, x in trace.changed().items()]
        self._is_void = outputs.get("is_void")
        self._deferred = trace.notes.deferred

    def run(self, tensors: Sequence[Tensor]) -> tuple[Any] | None:
        """Returns the result, or changes nothing and returns None if the trace doesn't apply."""
        for i, buffer in self._arguments:
            buffer[...] = tensors[i].numpy(force=True)
        self._session.run()
        if self._is_void:
            return None
        for state, changed in self._changes:
            state[:] = changed
        for action in self._deferred:
            action()
        results = (torch.from_numpy(x.copy()) for x in self._results)
        return (with_leaves(self._result, results, Tensor),)
