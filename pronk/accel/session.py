"""Runs a graph in ONNX Runtime, on buffers that stay in place. It needs no torch."""

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from pronk.data.spaces import Array

_DTYPES = {"float": "float32", "double": "float64"}
_ONLY_FATAL_ERRORS = 4
_FOLDER_OF_EXTERNAL_DATA = "session.model_external_initializers_file_folder_path"


class Graph(NamedTuple):
    model: bytes
    """An ONNX model whose shapes are all fixed."""
    constants: tuple[str, ...]
    """The names of the initializers that the model leaves out."""


class Session:
    """Fill `inputs`, call `run`, and read `outputs`, which the next run overwrites."""

    def __init__(
        self,
        graph: Graph,
        threads: int,
        constants: Mapping[str, Array],
        arrays: dict[str, Array] | None = None,
    ) -> None:
        """Sessions that are given one dict of `arrays` share the buffers that have one name."""
        options = _options(threads)
        self._constants = [_shared(constants[name]) for name in graph.constants]
        if graph.constants:
            options.add_external_initializers(list(graph.constants), self._constants)
        self._session = onnxruntime.InferenceSession(graph.model, options, ["CPUExecutionProvider"])
        self._binding = self._session.io_binding()
        arrays = {} if arrays is None else arrays
        self.inputs: dict[str, Array] = {}
        self.outputs = {x.name: _buffer(x, arrays) for x in self._session.get_outputs()}
        for x in self._session.get_inputs():
            self.bind(x.name, _buffer(x, arrays))
        for name, array in self.outputs.items():
            self._binding.bind_ortvalue_output(name, _shared(array))

    def bind(self, name: str, array: Array) -> None:
        """Makes the contiguous `array` the buffer of an input."""
        self.inputs[name] = array
        self._binding.bind_ortvalue_input(name, _shared(array))

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)


def plain_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    """Returns a session that takes and gives new arrays, so that threads may share it."""
    return onnxruntime.InferenceSession(model, _options(threads), ["CPUExecutionProvider"])


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _ONLY_FATAL_ERRORS
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The first session sets this mode for the calling thread too, so keep the one that it has.
    flushes_denormals = sys.float_info.min / 2 == 0
    options.add_session_config_entry("session.set_denormal_as_zero", f"{flushes_denormals:d}")
    # A model may come from the network. No path is inside this folder, so it can read no file.
    options.add_session_config_entry(_FOLDER_OF_EXTERNAL_DATA, os.devnull)
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return options


def _shared(array: Array) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy(array)


def _buffer(argument: Any, arrays: dict[str, Array]) -> Array:
    if argument.name not in arrays:
        dtype = argument.type.removeprefix("tensor(").removesuffix(")")
        arrays[argument.name] = np.zeros(argument.shape, _DTYPES.get(dtype, dtype))
    return arrays[argument.name]
