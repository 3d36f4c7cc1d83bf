"""ONNX's protobuf messages, without the rest of the `onnx` package.

Importing that package imports ml_dtypes, which would add two thirds of a second to every launch.
"""

import importlib.machinery
import importlib.util
from collections.abc import Iterable
from numbers import Integral
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pronk.data.spaces import Array


def _load_messages() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    folders = list((package and package.submodule_search_locations) or ())
    spec = importlib.machinery.PathFinder.find_spec("onnx_ml_pb2", folders)
    if not (spec and spec.loader):
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx
else:
    onnx = _load_messages()

__all__ = ["attribute", "dtype_of", "element_type", "onnx", "tensor", "value_info"]

_TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}


def element_type(dtype: np.dtype[Any]) -> int:
    return int(onnx.TensorProto.DataType.Value(_TYPE_NAMES.get(dtype.name, dtype.name.upper())))


def dtype_of(element_type: int) -> np.dtype[Any]:
    name = onnx.TensorProto.DataType.Name(element_type).lower()
    return np.dtype("float32" if name == "float" else name)


def tensor(name: str, value: Array) -> onnx.TensorProto:
    data = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
    kind = element_type(value.dtype)
    return onnx.TensorProto(name=name, data_type=kind, dims=value.shape, raw_data=data)


def value_info(name: str, dtype: np.dtype[Any], shape: Iterable[int]) -> onnx.ValueInfoProto:
    info = onnx.ValueInfoProto(name=name)
    info.type.tensor_type.elem_type = element_type(dtype)
    sizes = [onnx.TensorShapeProto.Dimension(dim_value=size) for size in shape]
    info.type.tensor_type.shape.CopyFrom(onnx.TensorShapeProto(dim=sizes))
    return info


def attribute(name: str, value: Any) -> onnx.AttributeProto:
    """Takes a string, a number, or a sequence of numbers."""
    kind = onnx.AttributeProto
    if isinstance(value, str):
        return kind(name=name, type=kind.STRING, s=value.encode())
    if isinstance(value, Integral):
        return kind(name=name, type=kind.INT, i=int(value))
    if not isinstance(value, Iterable):
        return kind(name=name, type=kind.FLOAT, f=value)
    if all(isinstance(x, Integral) for x in value):
        return kind(name=name, type=kind.INTS, ints=map(int, value))
    return kind(name=name, type=kind.FLOATS, floats=value)
