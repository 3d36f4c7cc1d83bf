"""Classes and functions that a Python caller gives in place of a config's `module:name`.

A config holds only their names. Those that other processes couldn't import, such as a notebook's
classes, reach this machine's child processes as `multiprocessing` would send them: pickled, through
a private temporary folder. They never go over the network or into a run directory.
"""

import dataclasses
import functools
import hashlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pronk.config.trust import extend_import_path
from pronk.errors import InputError, describe

FOLDER_VARIABLE = "PRONK_OBJECTS"
MAIN = "__main__"

_REGISTRY = "the ids in gymnasium.registry"
_KEYS_OF_CALLABLES = re.compile(
    r"env\.id|env\.tasks(\.[^.]+)?(\.id)?|algo\.name|self_play\.opponents"
    r"|(env(\.tasks.*)?\.wrappers|model(\.parts\..+)?\.encoder|model\.core|connectors\.\w+)(\.name)?"
)


class CallersObjects:
    """The objects of one call of `pronk.train`, `pronk.evaluate` or `pronk.load_policy`."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._by_name: dict[str, Callable[..., Any]] = {}

    def named(self, value: Any, key: str = "") -> Any:
        """Returns overrides in which each class or function is replaced by its name."""
        if isinstance(value, Mapping):
            return {k: self.named(x, f"{key}.{k}".lstrip(".")) for k, x in value.items()}
        if isinstance(value, list | tuple):
            return [self.named(x, key) for x in value]
        if "kwargs" in key.split(".") or not _KEYS_OF_CALLABLES.fullmatch(key):
            return value
        _refuse_instance(key, value)
        return self._add(value) if callable(value) else value

    def get(self, name: str) -> Callable[..., Any] | None:
        """Returns the object that was given for `name`, or else the one that `__main__` defines."""
        module, _, attribute = name.rpartition(":")
        if name not in self._by_name and module == MAIN:
            found = getattr(sys.modules[MAIN], attribute, None)
            if callable(found) and getattr(found, "__module__", None) == MAIN:
                self._share(name, found)
        return self._by_name.get(name)

    def share_registry(self) -> None:
        """Lets child processes use the ids that the caller has registered with Gymnasium."""
        if not (self.folder and "gymnasium" in sys.modules):
            return
        specs = {}
        for env_id, spec in sys.modules["gymnasium"].registry.items():
            with suppress(Exception):  # The run may not need it, and it is named if it does.
                if str(spec.entry_point).startswith(f"{MAIN}:"):
                    spec = dataclasses.replace(spec, entry_point=self.get(spec.entry_point))
                specs[env_id] = _pickled(spec, spec.entry_point)
        _file(self.folder, _REGISTRY).write_bytes(_pickled(specs, None))

    def _add(self, given: Callable[..., Any]) -> str:
        name = first = _name_of(given)
        module, _, attribute = name.rpartition(":")
        is_there = getattr(sys.modules.get(module), attribute, None) is given
        if is_there and is_importable(name) and _can_be_found(module):
            return name
        while self._by_name.get(name, given) is not given:
            name = f"{first}#{len(self._by_name) + 1}"
        self._share(name, given)
        return name

    def _share(self, name: str, given: Callable[..., Any]) -> None:
        self._by_name[name] = given
        if not self.folder:
            return
        try:
            _file(self.folder, name).write_bytes(_pickled(given, given))
        except Exception as error:
            raise InputError(
                f"can't send {name} to the run's processes: {describe(error)}; create such objects "
                "inside it, so that each process makes its own"
            ) from None


_current: ContextVar[CallersObjects | None] = ContextVar("callers_objects", default=None)


@contextmanager
def callers_objects(*, for_children: bool = False) -> Iterator[CallersObjects]:
    """Within the block, configs may name the caller's objects."""
    with ExitStack() as stack:
        folder = for_children and stack.enter_context(tempfile.TemporaryDirectory(prefix="pronk-"))
        objects = _current.get() or CallersObjects(Path(folder) if folder else None)
        stack.callback(_current.reset, _current.set(objects))
        yield objects


def given_object(name: str) -> Callable[..., Any] | None:
    """Returns the caller's object of this name, in the caller or in one of its child processes."""
    objects = _current.get()
    found: Callable[..., Any] | None = objects.get(name) if objects else _received(name)
    return found


def share_named(settings: Any) -> None:
    """Sends child processes the classes in `__main__` that `settings` refer to by name."""
    for name in unimportable_names(settings):
        given_object(name)


def objects_variables() -> dict[str, str]:
    """Returns the environment variable by which child processes find the caller's objects."""
    objects = _current.get()
    return {FOLDER_VARIABLE: str(objects.folder)} if objects and objects.folder else {}


def register_callers_ids(only: str | None = None) -> None:
    """In a child process, registers one id as the caller had it, or all those that are missing."""
    if not (specs := _received(_REGISTRY)):
        return
    import cloudpickle
    from gymnasium import registry

    # A package that is imported later registers its ids again.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for env_id, blob in specs.items():
        if env_id == only or (only is None and env_id not in registry):
            with suppress(Exception):
                registry[env_id] = cloudpickle.loads(blob)


def is_importable(name: str) -> bool:
    """Whether `module:name` could be imported, unlike a lambda or a script's class."""
    module, _, attribute = name.rpartition(":")
    return module != MAIN and not re.search("[<>]", attribute)


def unimportable_names(settings: Any) -> Iterator[str]:
    """Yields the names of callers' objects in a config's plain data."""
    if isinstance(settings, Mapping):
        settings = [value for key, value in settings.items() if key != "kwargs"]
    if isinstance(settings, list | tuple):
        for inner in settings:
            yield from unimportable_names(inner)
    elif isinstance(settings, str) and ":" in settings and not is_importable(settings):
        yield settings


def missing_object(key: str, name: str) -> InputError:
    how = f"overrides={{{key!r}: ...}}"
    if key == "env.id":
        how = "pronk.train(ENV, run_dir=...) or pronk.evaluate(..., env=ENV)"
    return InputError(
        f"{key}: {name} is defined in a script or a notebook, and this process doesn't have it; "
        f"pass it from Python, as in {how}, or move it to a module and set {key}=MODULE:NAME"
    )


def _name_of(given: Callable[..., Any]) -> str:
    if isinstance(given, functools.partial):
        module, _, name = _name_of(given.func).rpartition(":")
        return f"{module}:<partial {name}>"
    name = getattr(given, "__qualname__", f"<{type(given).__name__} object>")
    name = name if name.isidentifier() or "<" in name else f"<{name}>"
    return f"{getattr(given, '__module__', None) or MAIN}:{name}"


def _refuse_instance(key: str, given: Any) -> None:
    if isinstance(given, type):
        return
    if hasattr(given, "step") and hasattr(given, "reset"):
        inner = type(getattr(given, "unwrapped", given)).__name__
        raise InputError(
            f"every actor makes its own environments, so pass a class or a function and not an "
            f"instance: {inner} without parentheses, or `lambda: ...` around the code that made it"
        )
    if any(hasattr(given, name) for name in ("forward", "outputs", "inputs")):
        raise InputError(
            f"{key}: every process builds its own, so pass the class {type(given).__name__} and "
            "not an instance; give its arguments as {'name': CLASS, 'SETTING': VALUE}"
        )


def _can_be_found(module: str) -> bool:
    """Whether a new process could import the module, which may have been loaded by other means."""
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _pickled(value: Any, origin: Any) -> bytes:
    """Pickles `value`, with the code from the module of `origin` if no child could import that."""
    import cloudpickle

    name = getattr(getattr(origin, "func", origin), "__module__", None)
    with ExitStack() as stack:
        if name in sys.modules and name != MAIN and not _can_be_found(name):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(value))


@functools.cache
def _received(name: str) -> Any:
    """Unpickles what the parent process sent under `name`, or returns None."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not (folder and (file := _file(Path(folder), name)).exists()):
        return None
    import cloudpickle

    extend_import_path()
    try:
        return cloudpickle.loads(file.read_bytes())
    except Exception as error:
        raise InputError(f"can't receive {name} from the caller: {describe(error)}") from error


def _file(folder: Path, name: str) -> Path:
    return folder / hashlib.sha256(name.encode(errors="replace")).hexdigest()
