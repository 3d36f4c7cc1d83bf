"""Finds the config class of the algorithm that `algo.name` names."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationInfo

import pronk.algorithms
from pronk.config.algo import AlgoConfig
from pronk.config.importing import find
from pronk.errors import InputError, suggest

DEFAULT = "impala"


def _built_in() -> dict[str, type[AlgoConfig]]:
    """Returns the class in each pronk/algorithms/NAME_config.py whose default `name` is NAME."""
    files = [module.name for module in pkgutil.iter_modules(pronk.algorithms.__path__)]
    names = [file.removesuffix("_config") for file in files if file.endswith("_config")]
    found = {}
    for name in sorted(names, key=lambda name: (name != DEFAULT, name)):
        module = importlib.import_module(f"pronk.algorithms.{name}_config")
        own = [x for x in vars(module).values() if getattr(x, "__module__", "") == module.__name__]
        configs = [x for x in own if isinstance(x, type) and issubclass(x, AlgoConfig)]
        found[name] = {x.model_fields["name"].default: x for x in configs}[name]
    return found


BUILT_IN = _built_in()


def algorithm_name(section: object) -> str:
    """Returns the algorithm's name from an `algo` section that has not been validated yet."""
    name = str(section.get("name", DEFAULT)) if isinstance(section, Mapping) else DEFAULT
    return name if ":" in name else name.lower()


def config_class(name: str) -> type[AlgoConfig]:
    """Returns an algorithm's config class. For `module:name`, that is its `Config` attribute."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise InputError(
            f"algo.name should be {', '.join(BUILT_IN)} or module:name, not {name!r}"
            f"{suggest(name, BUILT_IN)}"
        )
    found = getattr(find("algo.name", name), "Config", None)
    if not (isinstance(found, type) and issubclass(found, AlgoConfig)):
        raise InputError(f"algo.name: {name} should have a `Config` that derives from AlgoConfig")
    return found


def family_of(name: str) -> str:
    """Returns the built-in algorithm whose settings a user's own extends, or else `name`."""
    if ":" not in name:
        return name
    built_in = {kind: known for known, kind in BUILT_IN.items()}
    return next((built_in[x] for x in config_class(name).__mro__ if x in built_in), name)


def by_name(section: Any, info: ValidationInfo) -> Any:
    """Validates an `algo` section with the config class of the algorithm that it names."""
    if isinstance(section, AlgoConfig) or not isinstance(section, Mapping | None):
        return section
    name = algorithm_name(section)
    return config_class(name).model_validate(
        {**(section or {}), "name": name}, context=info.context
    )
