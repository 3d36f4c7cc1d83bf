"""Runs a function once in torch, and records its tensor operations as an ONNX graph.

The graph has fixed shapes, and includes any backward pass. It leaves out whatever else the Python
code does, so a user's module is traced only if it says so. torch's exporter would take seconds.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from pronk.accel import nodes
from pronk.accel.decompositions import DECOMPOSITIONS
from pronk.accel.memory import Memory, address, whole_storage
from pronk.accel.nodes import Node, UntraceableError
from pronk.accel.operators import CONVERTERS, dtype_of
from pronk.accel.private import Operation, can_intercept, interceptor
from pronk.accel.recording import Notes, recording
from pronk.data.spaces import Array
from pronk.data.trees import map_leaves, tree_leaves

# Beyond these sizes a trace would be slow, and Python's share of the function's time is small.
_MAX_OPERATIONS = 12_000
_MAX_BYTES = 2**29
_NEEDS_ONLY_SHAPES = "_like", "new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"
_DRAWS = {"rand": "uniform", "randn": "normal"}


class Tracer:
    """Traces one function. Random draws become inputs named `uniform/N` and `normal/N`."""

    def __init__(self, inputs: Mapping[str, Tensor], *, has_state: bool) -> None:
        """With `has_state`, any other tensor that the function uses is an input too.

        Otherwise such tensors are constants.
        """
        if not can_intercept():
            raise UntraceableError(f"Pronk's tracer doesn't work with torch {torch.__version__}")
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self.examples: dict[str, Array] = {}
        """The values that the inputs and the outputs had in torch."""
        self.state: dict[str, Tensor] = {}
        """The storages of those other tensors. A change to one is the output `new NAME`."""
        self.notes = Notes()
        """If these have assumptions, the output `is_void` says whether any is broken."""
        self._has_state = has_state
        self._memory = Memory()
        self._operations = 0
        self._intercepting = interceptor(self._record)
        self._written: set[int] = set()
        for name, tensor in inputs.items():
            self._add_input(name, tensor)

    def run(self, function: Callable[[], Mapping[str, Tensor]]) -> None:
        """Traces `function`, which returns the outputs by name, and then undoes its changes."""
        try:
            with recording(self.notes), self._intercepting:
                outputs = dict(function())
                if self.notes.assumptions:
                    outputs["is_void"] = torch.stack(self.notes.assumptions).any()
            for tensor in outputs.values():
                self._notice(tensor)
            outputs |= {f"new {name}": tensor for name, tensor in self.changed().items()}
            for name, tensor in outputs.items():
                self.outputs[name] = self._memory.read(tensor)
                self.examples[name] = tensor.numpy(force=True).copy()
        finally:
            for name, tensor in self.changed().items():
                tensor.numpy()[:] = self.examples[name]

    def changed(self) -> dict[str, Tensor]:
        return {name: x for name, x in self.state.items() if address(x) in self._written}

    def _record(self, operation: Operation, args: Any, kwargs: dict[str, Any]) -> Any:
        function, name = operation.function, operation.name
        if operation.is_view:
            return function(*args, **kwargs)
        self._operations += 1
        if self._operations > _MAX_OPERATIONS or self._memory.nbytes > _MAX_BYTES:
            raise UntraceableError("it is too large")
        tensors = [] if name.endswith(_NEEDS_ONLY_SHAPES) else tree_leaves((args, kwargs), Tensor)
        for tensor in tensors:
            self._notice(tensor)
        if any(map(self._memory.varies, tensors)):
            try:
                return self._convert(function, name, args, kwargs)
            except (TypeError, ValueError) as error:  # The converter expects other arguments.
                raise UntraceableError(f"it uses {function}") from error
        result = function(*args, **kwargs)
        for tensor in tree_leaves(result, Tensor):
            self._memory.add(tensor)
        if name in _DRAWS:
            self._add_input(f"{_DRAWS[name]}/{len(self.inputs)}", result)
        elif operation.is_random:
            raise UntraceableError(f"it uses {function}")
        return result

    def _convert(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        memory = self._memory
        plain = name.removesuffix("_")  # The name of an in-place operation ends in an underscore.
        if "out" in kwargs or not (plain in CONVERTERS or plain in DECOMPOSITIONS):
            raise UntraceableError(f"it uses {function}")
        if name != plain:
            self._written.add(address(args[0]))
        if plain in DECOMPOSITIONS:
            with self._intercepting:
                parts = DECOMPOSITIONS[plain](*args, **kwargs)
            found = map_leaves(memory.read, parts, Tensor)
            result = function(*args, **kwargs)
        else:
            operands, settings = map_leaves(memory.read, (args, kwargs), Tensor)
            result = function(*args, **kwargs)
            found = CONVERTERS[plain](result, *operands, **settings)
        converted = iter(tree_leaves(found, Node))
        for tensor in tree_leaves(result, Tensor):
            dtype = dtype_of(tensor)
            # A graph that needs a result with no converter is refused when it is loaded.
            x = next(converted, None) or nodes.node(f"{name}'s result", (), tensor.shape, dtype)
            memory.write(tensor, nodes.expanded(nodes.cast(x, dtype), tensor.shape))
        return result

    def _notice(self, tensor: Tensor) -> None:
        if self._has_state and tensor.numel() and tensor not in self._memory:
            name = f"state/{len(self.state)}"
            self.state[name] = whole_storage(tensor)
            self._add_input(name, self.state[name])

    def _add_input(self, name: str, tensor: Tensor) -> None:
        self.inputs[name] = nodes.node("Input", (), tensor.shape, dtype_of(tensor))
        self.examples[name] = tensor.numpy(force=True).copy()
        self._memory.write(tensor, self.inputs[name])
