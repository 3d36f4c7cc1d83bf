"""Runs a function once in torch, and records its tensor operations as an ONNX graph.

The graph has fixed shapes, and includes any backward pass. It leaves out whatever else the Python
code does, so only Pronk's own modules are traced. torch's exporter would take several seconds.
"""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from pronk.accel import nodes
from pronk.accel.decompositions import DECOMPOSITIONS
from pronk.accel.memory import Memory, address, whole_storage
from pronk.accel.nodes import Node, UntraceableError
from pronk.accel.operators import CONVERTERS, dtype_of
from pronk.data.spaces import Array
from pronk.data.trees import map_leaves, tree_leaves

# Beyond these sizes a trace would be slow, and Python's share of the function's time is small.
_MAX_OPERATIONS = 12_000
_MAX_BYTES = 2**29
_NEEDS_ONLY_SHAPES = "_like", "new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_DRAWS = {"rand": "uniform", "randn": "normal"}

_active: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)


def active_tracer() -> "Tracer | None":
    return None if torch.compiler.is_compiling() else _active.get()


def is_tracing() -> bool:
    """Whether the code is being turned into a graph, by Pronk or by torch's compiler."""
    return torch.compiler.is_compiling() or _active.get() is not None


def after_graph(action: Callable[[], object]) -> None:
    """Calls `action` now or, in a traced function, after each run of the graph."""
    if tracer := active_tracer():
        tracer.later.append(action)
    else:
        action()


class Tracer(TorchDispatchMode):
    """Traces one function. Random draws become inputs named `uniform/N` and `normal/N`."""

    def __init__(self, inputs: Mapping[str, Tensor], *, has_state: bool) -> None:
        """With `has_state`, any other tensor that the function uses is an input too.

        Otherwise such tensors are constants.
        """
        super().__init__()  # type: ignore[no-untyped-call]
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self.examples: dict[str, Array] = {}
        """The values that the inputs and the outputs had in torch."""
        self.state: dict[str, Tensor] = {}
        """The storages of those other tensors. A change to one is the output `new NAME`."""
        self.assumptions: list[Tensor] = []
        """Flags that the trace took to be false. The output `is_void` says if any is true."""
        self.later: list[Callable[[], object]] = []
        self._has_state, self._memory, self._operations = has_state, Memory(), 0
        self._written: set[int] = set()
        for name, tensor in inputs.items():
            self._add_input(name, tensor)

    def run(self, function: Callable[[], Mapping[str, Tensor]]) -> None:
        """Traces `function`, which returns the outputs by name, and then undoes its changes."""
        token = _active.set(self)
        try:
            with self:
                outputs = dict(function())
                if self.assumptions:
                    outputs["is_void"] = torch.stack(self.assumptions).any()
            for tensor in outputs.values():
                self._notice(tensor)
            outputs |= {f"new {name}": tensor for name, tensor in self.changed().items()}
            for name, tensor in outputs.items():
                self.outputs[name] = self._memory.read(tensor)
                self.examples[name] = tensor.numpy(force=True).copy()
        finally:
            _active.reset(token)
            for name, tensor in self.changed().items():
                tensor.numpy()[:] = self.examples[name]

    def changed(self) -> dict[str, Tensor]:
        return {name: x for name, x in self.state.items() if address(x) in self._written}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch would import its compiler, which takes seconds.

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        # Torch leaves composite operations whole when a decomposition calls them.
        if torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), _COMPOSITE):
            with self:
                return function._op_dk(_COMPOSITE, *args, **kwargs)
        if function.is_view or torch.Tag.inplace_view in function.tags or "unsafe_" in name:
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
            except TypeError as error:  # The converter is for another overload of that name.
                raise UntraceableError(f"it uses {function}") from error
        result = function(*args, **kwargs)
        for tensor in tree_leaves(result, Tensor):
            self._memory.add(tensor)
        if name in _DRAWS:
            self._add_input(f"{_DRAWS[name]}/{len(self.inputs)}", result)
        elif torch.Tag.nondeterministic_seeded in function.tags:
            raise UntraceableError(f"it uses {function}")
        return result

    def _convert(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        memory, plain = self._memory, name.removesuffix("_")
        if "out" in kwargs or not (plain in CONVERTERS or plain in DECOMPOSITIONS):
            raise UntraceableError(f"it uses {function}")
        if name != plain:
            self._written.add(address(args[0]))
        if plain in DECOMPOSITIONS:
            with self:
                parts = DECOMPOSITIONS[plain](*args, **kwargs)
            found, result = map_leaves(memory.read, parts, Tensor), function(*args, **kwargs)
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
