"""Tells apart the environments that a script defines, which may all have the same name."""

import dis
import hashlib
import io
import random
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np

from pronk.config.callables import given_object, is_importable, unimportable_names
from pronk.config.env import EnvConfig

_ALWAYS_REGISTERED = "gymnasium.", "ale_py.", "pronk."
_NOT_BEHAVIOUR = frozenset(
    ["__dict__", "__doc__", "__firstlineno__", "__slotnames__", "__weakref__", "_abc_impl"]
)


def checksum_of(env: EnvConfig) -> str | None:
    """Hashes the code and the values of the caller's own objects in `env`, if it has any."""
    names = unimportable_names(env.model_dump(mode="json"))
    objects = [*filter(None, map(given_object, names)), *_registrations(env)]
    if not objects:
        return None
    stream = io.BytesIO()
    _ContentPickler(stream).dump(objects)
    return hashlib.sha256(stream.getbuffer()).hexdigest()[:16]


def _registrations(env: EnvConfig) -> Iterator[object]:
    """Yields what the script has registered with Gymnasium under the ids of `env`."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    for spec in filter(None, (registry.get(task.id) for task in env.each_task().values())):
        factory = spec.entry_point
        if isinstance(factory, str):
            factory = given_object(factory) or factory
        # An id with no module comes from a script, unless every process has it.
        is_everywhere = isinstance(factory, str) and factory.startswith(_ALWAYS_REGISTERED)
        if factory and not is_everywhere and spec.namespace != "ALE":
            yield factory, spec.kwargs, spec.max_episode_steps


class _ContentPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out what differs between two runs of the same code, such as files and line numbers.

    Its output is only hashed, and can't be loaded.
    """

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._seen: set[int] = set()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
            return type(value).__name__
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if not isinstance(value, FunctionType | type):
            return None
        name = f"{value.__module__}:{value.__qualname__}"
        if is_importable(name) or id(value) in self._seen:
            return name
        self._seen.add(id(value))
        if isinstance(value, type):
            return value.__bases__, [x for x in vars(value).items() if x[0] not in _NOT_BEHAVIOUR]
        used = [value.__globals__.get(name) for name in _global_names(value.__code__)]
        return value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, used


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)
