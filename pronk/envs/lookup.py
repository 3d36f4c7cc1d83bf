"""Finds what an `env.id` names."""

import functools
import importlib
from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from pronk.config.importing import Factory, callables, import_module
from pronk.config.trust import check_callable, unwrapped
from pronk.errors import InputError, suggest


def find_env(env_id: str, also_suggest: Iterable[str] = ()) -> EnvSpec | Factory:
    """Returns the spec for `Id-v0` or `module:Id-v0`, or the function for `module:callable`."""
    module_name, _, name = env_id.rpartition(":")
    near = list(also_suggest)
    if module_name:
        module = import_module("env.id", module_name)
        factory: Factory | None = getattr(module, name, None)
        if callable(factory):
            return _checked(env_id, factory)
        near += callables(module)
    if (spec := _registered(name)) is None:
        importlib.import_module("ale_py")  # This registers the Atari games.
        spec = _registered(name)
    if spec is None:
        near += [env_id.removesuffix(name) + known for known in gymnasium.registry]
        hint = suggest(env_id, near)
        if not module_name:
            hint += f"{' If' if hint else '; if'} a module registers it, write MODULE:{name}"
        raise InputError(f"unknown environment {env_id!r}{hint}")
    return spec


def atari_game(found: EnvSpec | Factory) -> str | None:
    """Returns the ROM's name if `found` is an Atari game, and otherwise None."""
    if isinstance(found, EnvSpec) and found.entry_point == "ale_py.env:AtariEnv":
        return str(found.kwargs["game"])
    return None


def _checked(env_id: str, factory: Factory) -> Factory:
    """Returns `factory` if it is allowed. A library's function must make a registered env."""
    if unwrapped(factory) in (gymnasium.make, gymnasium.make_vec, EnvSpec.make):
        return _with_checked_id(factory)
    if not any(spec.entry_point == env_id for spec in gymnasium.registry.values()):
        check_callable("env.id", env_id, factory)
    return factory


def _with_checked_id(make: Factory) -> Factory:
    """Wraps `gymnasium.make` to check the module that it would import for `module:Id-v0`."""

    @functools.wraps(make)
    def checked(**kwargs: Any) -> Any:
        if isinstance(env_id := kwargs.get("id"), str) and ":" in env_id:
            import_module("env.id", env_id.partition(":")[0])
        return make(**kwargs)

    return checked


def _registered(name: str) -> EnvSpec | None:
    """Looks up a spec. As in `gymnasium.make`, a name without a version means the highest."""
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    try:
        namespace, base, version = parse_env_id(name)
    except gymnasium.error.Error:
        return None
    if version is not None:
        return None
    return gymnasium.registry.get(f"{name}-v{find_highest_version(namespace, base)}")
