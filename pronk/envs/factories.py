"""Calls what an `env.id` names, to get single environments or one vector environment."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from pronk.config.env import EnvConfig
from pronk.config.importing import Factory, build
from pronk.envs.attributes import Attributes
from pronk.envs.checks.calls import Calls, close_all
from pronk.envs.checks.normalizers import check_normalizers
from pronk.envs.conventions import from_old_gym, with_masks_in_info
from pronk.envs.games.pettingzoo import is_game
from pronk.envs.vector.native import declared_mode
from pronk.errors import InputError

T = TypeVar("T")

_moves: dict[str, tuple[Path, Path]] = {}
"""For each `env.id`, the working directory before and after its first copy was made."""


def make_in_first_folder(env_id: str, make: Callable[[], T]) -> T:
    """Makes a copy where the first was made, so that a relative `os.chdir` works every time.

    The process then stays in the environment's folder, which its steps may rely on.
    """
    start, end = _moves.get(env_id, (None, None))
    if not (start and end and start.is_dir() and end.is_dir()):
        start, made = Path.cwd(), make()
        if Path.cwd() != start:
            _moves[env_id] = start, Path.cwd()
        return made
    os.chdir(start)
    try:
        made = make()
    except Exception:
        # It may change directory only once, such as when it imports a simulator.
        if Path.cwd() == start:
            os.chdir(end)
            with suppress(Exception):
                return make()
        raise
    if Path.cwd() == start:
        os.chdir(end)
    return made


_INDEX, _COUNT = "env_index", "num_envs"


@dataclass
class EnvFactory:
    """Makes one task's environments, with their wrappers. `make_envs` describes the fields."""

    found: EnvSpec | Factory
    config: EnvConfig
    first_index: int
    calls: Calls
    each: Callable[[Any], Any] | None
    attributes: Attributes
    is_trained: bool
    warn: bool
    made: dict[int, tuple[int, Any]]
    """Each single environment that an actor has made, and its number, by the object's `id`."""

    def vector_or_first(self, count: int) -> Any:
        """Returns a vector environment of `count` copies if there is one, or else single copy 0."""
        if isinstance(self.found, EnvSpec):
            env = self._registered_vector(self.found, count)
            return self.single(0) if env is None else self._wrapped(env, 0)
        env = self._sized(self.found, count)
        if isinstance(env, VectorEnv) and env.num_envs != count:
            close_all([env.close], self.calls)
            advice = (
                f"remove env.kwargs.{_COUNT}, and set actors.envs_per_actor"
                if _COUNT in self.config.kwargs
                else f"give it a parameter `{_COUNT}`, which Pronk sets from actors.envs_per_actor"
            )
            raise InputError(
                f"{self.config.id} gave a vector environment of {env.num_envs} copies, where "
                f"Pronk needs {count}; {advice}"
            )
        return self._wrapped(env, 0)

    def single(self, i: int) -> gymnasium.Env[Any, Any]:
        """Makes copy `i` of a single environment."""
        env: gymnasium.Env[Any, Any] = self._wrapped(self._call(i), i)
        return env

    def _sized(self, factory: Factory, count: int) -> Any:
        """Calls a factory, with `num_envs` only if that makes it give a vector environment."""
        is_single = isinstance(factory, type) and not issubclass(factory, VectorEnv)
        if is_single or _COUNT in self.config.kwargs:
            return self._call(0)
        if _COUNT in _parameters(factory):
            if isinstance(env := self._call(0, num_envs=count), VectorEnv):
                return env
            close_all([getattr(env, "close", bool)], self.calls)
            return self._call(0)
        if not takes_keyword(factory, _COUNT):
            return self._call(0)
        try:  # It may pass its keywords on to either kind of environment.
            env = self._call(0)
        except TypeError as error:
            if _COUNT not in str(error):
                raise
        else:
            if not isinstance(env, VectorEnv) or env.num_envs == count:
                return env
            close_all([env.close], self.calls)
        return self._call(0, num_envs=count)

    def _registered_vector(self, spec: EnvSpec, count: int) -> VectorEnv[Any, Any, Any] | None:
        """Returns a spec's vector form, unless its single form is needed or is more efficient."""
        has_single = spec.entry_point is not None
        changes = self.config.wrappers or self.config.attribute_names
        needs_single = changes or self.each or spec.additional_wrappers
        if not spec.vector_entry_point or (has_single and (needs_single or takes_index(spec))):
            return None
        kwargs = self.config.arguments()
        try:
            env = make_in_first_folder(
                self.config.id,
                lambda: gymnasium.make_vec(spec, count, "vector_entry_point", **kwargs),
            )
        except TypeError:
            if not has_single:
                raise
            return None  # The single form may take arguments that the vector form doesn't.
        if has_single and declared_mode(env) is not AutoresetMode.NEXT_STEP:
            close_all([env.close], self.calls)
            return None
        return env

    def _call(self, i: int, **size: int) -> Any:
        index = {_INDEX: self.first_index + i} if takes_index(self.found) else {}
        kwargs: dict[str, Any] = {**self.config.arguments(), **index, **size}

        def call() -> Any:
            if isinstance(self.found, EnvSpec):
                return gymnasium.make(self.found, **{"disable_env_checker": True, **kwargs})
            return self.found(**kwargs)

        self.calls.begin("reset")
        return make_in_first_folder(self.config.id, call)

    def _wrapped(self, env: Any, i: int) -> Any:
        if not (isinstance(env, gymnasium.Env | VectorEnv) or is_game(env)):
            env = from_old_gym(self.config.id, env)
        try:
            self._check_is_new(env, i)
            for wrapper in self.config.wrappers:
                env = build("env.wrappers", wrapper, {}, env)
            self.attributes.attach(env)
            if not is_game(env):
                # One warning is enough for a run, so it comes from the run's first environment.
                check_normalizers(env, is_trained=self.is_trained, warn=self.warn and i == 0)
                env = with_masks_in_info(env) if self.config.use_action_masks else env
            return self.each(env) if self.each else env
        except BaseException:
            close_all([env.close], self.calls)
            raise

    def _check_is_new(self, env: Any, i: int) -> None:
        """Refuses copies that are one object, whose episodes would be mixed together."""
        inner = env.unwrapped
        singles = [x.unwrapped for x in inner.envs] if isinstance(inner, SyncVectorEnv) else [inner]
        for number, single in enumerate(singles, self.first_index + i):
            if self.made.setdefault(id(single), (number, single))[0] != number:
                raise InputError(
                    f"{self.config.id} gave the same {type(single).__name__} object for two "
                    "copies; make a new one in each call, as in `lambda: MyEnv()`"
                )


def takes_index(found: EnvSpec | Factory) -> bool:
    """Whether an environment's factory has the parameter `env_index`."""
    with suppress(Exception):  # Making the environment fails too, and explains it.
        return _INDEX in _parameters(found)
    return False


def takes_keyword(found: EnvSpec | Factory, name: str) -> bool:
    """Whether an environment's factory accepts the keyword argument `name`."""
    parameters = _parameters(found)
    return name in parameters or any(x.kind is x.VAR_KEYWORD for x in parameters.values())


def _parameters(found: EnvSpec | Factory) -> Mapping[str, inspect.Parameter]:
    factory = found.entry_point if isinstance(found, EnvSpec) else found
    if isinstance(factory, str):
        factory = load_env_creator(factory)
    with suppress(ValueError):  # A built-in may have no signature.
        return inspect.signature(factory).parameters if factory else {}
    return {}
