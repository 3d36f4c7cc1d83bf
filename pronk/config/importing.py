"""Imports and builds what a config names: a built-in component or a user's `module:name`."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pronk.config.callables import given_object, is_importable, missing_object
from pronk.config.component import Component
from pronk.config.trust import check_callable, check_import, extend_import_path
from pronk.errors import InputError, StopSignal, describe, suggest

Factory = Callable[..., Any]


def build(key: str, component: Component, built_in: Mapping[str, Factory], *given: Any) -> Any:
    """Builds a component from `given` and its settings. Errors name the config's `key`."""
    factory = built_in.get(component.name) or find(key, component.name)
    settings = dict(component.settings)
    try:
        if component.name in built_in:
            parameters = [*inspect.signature(factory).parameters.values()]
            settings = _checked(settings, parameters[len(given) :])
        else:
            settings = _with_tuples(settings, factory)
        return factory(*given, **settings)
    except Exception as error:
        raise InputError(f"{key}: {component.name}: {describe(error)}") from error


def import_module(key: str, name: str) -> ModuleType:
    """Imports a module that the config's `key` names, also searching the working directory."""
    extend_import_path()
    check_import(key, name)
    try:
        return importlib.import_module(name)
    except StopSignal:
        raise
    except (Exception, SystemExit) as error:
        if _is_missing_from_pronk(error) and not name.startswith("pronk."):
            raise InputError(
                f"{key}: {name!r} imports something that this release of Pronk doesn't have "
                f"({error}); CHANGELOG.md lists the paths that have moved"
            ) from error
        local = [path.stem for path in Path.cwd().glob("*.py") if path.stem != name]
        package = name.rpartition(".")[0]
        inner = pkgutil.iter_modules(
            getattr(sys.modules.get(package), "__path__", []), f"{package}."
        )
        near = local + [module.name for module in inner if module.name != name]
        raise InputError(
            f"{key}: can't import {name!r}: {describe(error)}{suggest(name, near)}"
        ) from error


def _is_missing_from_pronk(error: BaseException) -> bool:
    return isinstance(error, ImportError) and str(error.name).partition(".")[0] == "pronk"


def callables(module: ModuleType) -> list[str]:
    """Lists the callables in `module`, each as `module:name`."""
    return [f"{module.__name__}:{name}" for name in dir(module) if callable(vars(module).get(name))]


def callers_object(key: str, name: str) -> Factory | None:
    """Returns the Python caller's object for `name`, or None if that should be imported."""
    if (given := given_object(name)) is None and not is_importable(name):
        raise missing_object(key, name)
    return given


def find(key: str, name: str) -> Factory:
    """Imports the callable `module:name`, if the config's `key` is allowed to call it."""
    if (given := callers_object(key, name)) is not None:
        return given
    module_name, _, attribute = name.rpartition(":")
    module = import_module(key, module_name)
    factory: Factory | None = getattr(module, attribute, None)
    if not callable(factory):
        raise InputError(f"{key}: there is no {name!r}{suggest(name, callables(module))}")
    check_callable(key, name, factory)
    return factory


def is_traceable(key: str, name: str) -> bool:
    """Whether the user's `module:name` says that its tensor operations may be recorded once.

    A subclass has to say so itself, since it may add code that breaks the rules.
    """
    return getattr(find(key, name), "__dict__", {}).get("traceable") is True


def _checked(settings: dict[str, Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Validates a built-in component's settings against the types in its signature."""
    types = {parameter.name: parameter.annotation for parameter in parameters}
    for name, value in settings.items():
        if name not in types:
            raise InputError(f"unknown setting {name!r}{suggest(name, types)}")
        try:
            settings[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Input ").removeprefix("Value error, ")
            raise InputError(f"{name} {problem}, not {value!r}") from None
    return settings


def _with_tuples(settings: dict[str, Any], factory: Factory) -> dict[str, Any]:
    """Converts YAML's lists to tuples where `factory` declares them, as some wrappers need."""
    with suppress(ValueError):  # A built-in may have no signature.
        for name, parameter in inspect.signature(factory).parameters.items():
            if (
                isinstance(settings.get(name), list)
                and "tuple" in str(parameter.annotation).lower()
            ):
                settings[name] = tuple(settings[name])
    return settings
