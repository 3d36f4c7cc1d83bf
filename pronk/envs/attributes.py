"""Sets `env.attributes` on environments, and changes them as a curriculum goes on."""

import copy
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from pronk.config.env import ANY_ATTRIBUTE, EnvConfig, check_attributes
from pronk.envs.games.pettingzoo import is_game
from pronk.errors import InputError, describe


class Attributes:
    """The attributes of all the environments in one process."""

    def __init__(self, config: EnvConfig, fixed: Collection[str] = ()) -> None:
        """`fixed` names those of the config's attributes that `update` leaves alone."""
        self._fixed = {name: config.attributes[name] for name in fixed}
        self.names: set[str] = set()
        """The names of the attributes that the environments have."""
        self._values: Mapping[str, Any] = config.attributes
        self._values_json = ""
        self._needed = config.attribute_names
        self._envs: list[Any] = []

    def attach(self, env: Any) -> None:
        """Sets a new environment's attributes, and keeps it for later changes."""
        inner = env.unwrapped
        for each in inner.envs if isinstance(inner, SyncVectorEnv) else [env]:
            self._envs.append(each)
            self.names.update(_names(each))
            self.assign(each)

    def check(self) -> None:
        """Raises if the config names an attribute that no environment has."""
        check_attributes(self._needed, self.names)

    def update(self, values_json: str) -> None:
        """Sets a grant's values, if they are new, at each environment's next reset.

        A vector environment that hides its copies gets them at once.
        """
        if values_json == self._values_json:
            return
        self._values_json = values_json
        self._values = json.loads(values_json) | self._fixed
        for env in self._envs:
            if isinstance(env, VectorEnv):
                self.assign(env)
            elif not isinstance(env.reset, _NextReset):
                env.reset = _NextReset(env, self)

    def assign(self, env: Any) -> None:
        """Sets each value on the outermost wrapper, or the environment, that has the attribute."""
        inner = env.unwrapped
        for name, value in self._values.items():
            if isinstance(inner, AsyncVectorEnv):
                check_attributes([name], [name] * all(inner.call("has_wrapper_attr", name)))
                inner.set_attr(name, [value] * inner.num_envs)
            elif owners := [layer for layer in _layers(env) if name in _settable(layer)]:
                try:
                    setattr(owners[0], name, copy.deepcopy(value))
                except Exception as error:
                    raise InputError(f"can't set {name} to {value!r}: {describe(error)}") from error


class _NextReset:
    """Stands in for an environment's `reset` for one call. A wrapper would slow every step."""

    def __init__(self, env: Any, attributes: Attributes) -> None:
        self._env, self._reset, self._attributes = env, env.reset, attributes

    def __call__(self, **arguments: Any) -> Any:
        self._env.reset = self._reset
        self._attributes.assign(self._env)
        return self._reset(**arguments)


def _names(env: Any) -> Collection[str]:
    if isinstance(env.unwrapped, AsyncVectorEnv):  # Its copies are in other processes.
        return [ANY_ATTRIBUTE]
    return [name for layer in _layers(env) for name in _settable(layer)]


def _settable(layer: Any) -> list[str]:
    kind = type(layer)
    return [
        name
        for name in dir(layer)
        if not name.startswith("__") and getattr(getattr(kind, name, None), "fset", True)
    ]


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from _layers(env.env)
    elif is_game(env):
        yield env.unwrapped
    elif old := getattr(env, "gym_env", None):  # Shimmy holds an environment of the old gym here.
        yield old.unwrapped
