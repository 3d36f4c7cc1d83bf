"""Finds what an `env.id` names, and which settings an Atari id asks for."""

import functools
import importlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from pronk.config.callables import register_callers_ids
from pronk.config.env import AtariConfig, EnvConfig
from pronk.config.importing import Factory, callables, callers_object, import_module
from pronk.config.remote import REMOTE
from pronk.config.trust import check_callable, unwrapped
from pronk.errors import InputError, suggest

_PACKAGES = {"MiniGrid": "minigrid", "BabyAI": "minigrid"}
_ATARI_KEYS = {
    "frameskip": "frame_skip",
    "repeat_action_probability": "sticky_actions",
    "full_action_space": "full_action_space",
    "max_num_frames_per_episode": "max_frames",
}
"""The key in `env.atari` for each of ALE's own arguments."""
_VARIANTS = "mode", "difficulty"


def find_env(env_id: str, also_suggest: Iterable[str] = ()) -> EnvSpec | Factory:
    """Returns the spec for `Id-v0` or `module:Id-v0`, or the function for `module:callable`."""
    if env_id == REMOTE:
        raise InputError(
            f"with env.id={REMOTE}, the environment is in the run's clients; name one here with "
            "env.id, or let them play the policy with pronk serve"
        )
    if (given := callers_object("env.id", env_id)) is not None:
        register_callers_ids()
        return given
    module_name, _, name = env_id.rpartition(":")
    near = list(also_suggest)
    if module_name:
        module = import_module("env.id", module_name)
        factory: Factory | None = getattr(module, name, None)
        if callable(factory):
            return _checked(env_id, factory)
        if module_name == "envpool":
            return _from_envpool(module, name)
        near += callables(module)
    else:
        register_callers_ids(only=name)
    if (spec := _registered(name)) is None:
        with suppress(ModuleNotFoundError):  # Importing the package registers its ids.
            importlib.import_module(_PACKAGES.get(name.partition("-")[0], "ale_py"))
        spec = _registered(name)
    if spec is None and not module_name:
        register_callers_ids()
        spec = _registered(name)
    if spec is None:
        near += [env_id.removesuffix(name) + known for known in gymnasium.registry]
        hint = suggest(env_id, near)
        if not module_name:
            hint += f"{' If' if hint else '; if'} a module registers it, write MODULE:{name}"
        raise InputError(f"unknown environment {env_id!r}{hint}")
    return spec


def atari_game(found: EnvSpec | Factory, kwargs: Mapping[str, Any]) -> EnvSpec | None:
    """Returns `found` if it is an Atari game from pixels, with discrete actions, and else None.

    `kwargs` are `env.kwargs`. With RAM observations, a game is an ordinary environment.
    """
    if not (isinstance(found, EnvSpec) and found.entry_point == "ale_py.env:AtariEnv"):
        return None
    given = {**found.kwargs, **kwargs}
    return None if given.get("obs_type") == "ram" or given.get("continuous") else found


def _from_envpool(envpool: Any, task: str) -> Factory:
    if task not in (tasks := envpool.list_all_envs()):
        raise InputError(f"EnvPool has no environment {task!r}{suggest(task, tasks)}")
    return lambda num_envs, **kwargs: envpool.make_gymnasium(task, num_envs=num_envs, **kwargs)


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


def atari_settings(spec: EnvSpec, config: EnvConfig) -> AtariConfig:
    """Returns `env.atari`, with the id's own sticky actions unless it sets them."""
    for key in config.kwargs.keys() - {*_VARIANTS}:
        advice = f"set env.atari.{_ATARI_KEYS[key]}" if key in _ATARI_KEYS else "see env.atari"
        raise InputError(
            f"Atari games take mode, difficulty and obs_type=ram in env.kwargs, but not {key}; "
            + advice
        )
    if config.wrappers:
        raise InputError("Atari games take their settings from env.atari, and no env.wrappers")
    if config.atari.sticky_actions is not None:
        return config.atari
    sticky = spec.kwargs.get("repeat_action_probability", 0.25)  # That is ALE's default.
    return config.atari.model_copy(update={"sticky_actions": sticky})


def game_variant(spec: EnvSpec, config: EnvConfig) -> dict[str, Any]:
    """Returns the mode and the difficulty, where either is set."""
    given = {**spec.kwargs, **config.kwargs}
    return {key: given[key] for key in _VARIANTS if given.get(key) is not None}


def changes_to_id(spec: EnvSpec, settings: AtariConfig) -> list[str]:
    """Describes each way in which the run's game is not the one that the id registers."""
    changes = [
        f"{key}={spec.kwargs[key]} becomes env.atari.{name}={getattr(settings, name)}"
        for key, name in _ATARI_KEYS.items()
        if spec.kwargs.get(key) not in (None, getattr(settings, name))
    ]
    if spec.max_episode_steps:
        changes.append(f"max_episode_steps becomes env.atari.max_frames={settings.max_frames}")
    return changes + [f"the wrapper {x.name} is left out" for x in spec.additional_wrappers]
