"""Makes a batch of environments, in the fastest form that handles episode ends exactly."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv

from pronk.config.env import AtariConfig, EnvConfig
from pronk.config.importing import Factory, build
from pronk.envs.calls import Calls
from pronk.envs.closing import close_all
from pronk.envs.exits import raise_as_error
from pronk.envs.folders import make_in_first_folder
from pronk.envs.interface import Envs
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.looped import LoopedEnvs
from pronk.envs.native import NativeEnvs
from pronk.envs.normalizers import check_normalizers
from pronk.errors import InputError, PronkError, describe
from pronk.host.extras import install_command

_INDEX = "env_index"

E = TypeVar("E", bound=gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any])


def make_envs(
    config: EnvConfig,
    count: int,
    threads: int = 1,
    first_index: int = 0,
    calls: Calls | None = None,
    each: Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]] | None = None,
    *,
    is_trained: bool = False,
) -> Envs:
    """Makes `count` copies of the environment, which run on at most `threads` threads.

    A factory with the parameter `env_index` gets consecutive numbers from `first_index`. `each` is
    the outermost wrapper for each copy, except for Atari games. `is_trained` means that the copies
    are for a saved policy, so a wrapper that training would refuse only causes a warning.
    """
    calls = calls or Calls()
    calls.begin("reset")
    try:
        found = find_env(config.id)
    finally:
        calls.end()
    if game := atari_game(found):
        if config.kwargs or config.wrappers:
            raise InputError(
                "Atari games take their settings from env.atari, and no env.kwargs or env.wrappers"
            )
        from pronk.envs.atari import AtariEnvs

        return AtariEnvs(game, config, count, threads, calls)
    if config.atari != AtariConfig():
        raise InputError(f"env.atari is for Atari games, but {config.id} is not one")

    def checked(env: E, i: int = 0) -> E:
        try:  # One warning is enough for a run, so it comes from the run's first environment.
            warn = i == 0 and (is_trained or first_index == 0)
            check_normalizers(env, is_trained=is_trained, warn=warn)
        except InputError:
            close_all([env.close], calls)
            raise
        return env

    def single(i: int) -> gymnasium.Env[Any, Any]:
        index = {_INDEX: first_index + i} if indexed else {}
        env = make_in_first_folder(config.id, lambda: _single(found, config, index, calls))
        return checked(each(env) if each else env, i)

    try:
        calls.begin("reset")
        indexed = _wants_index(found)
        vector = None
        if not (indexed or config.wrappers or each):
            vector = make_in_first_folder(
                config.id, lambda: _vector(found, config.kwargs, count, calls)
            )
        envs: Envs
        if vector is None:
            envs = LoopedEnvs(single, count, config.metrics, calls)
        else:
            envs = NativeEnvs(checked(vector), config.metrics, calls)
        envs.may_use_torch = bool(config.wrappers or each) or not _is_built_in(found)
        return envs
    except PronkError:
        raise
    except SystemExit as exiting:
        raise_as_error(exiting, InputError, f"can't make {config.id}")
    except Exception as error:
        cause: BaseException = error
        # Gymnasium re-raised the original error.
        if " was raised from the environment creator" in str(error):
            cause = error.__cause__ or error
        words = describe(cause)
        if "MuJoCo is not installed" in words:
            words = f"it needs MuJoCo: {install_command('mujoco')}"
        raise InputError(f"can't make {config.id}: {words}") from cause
    finally:
        calls.end()


def _is_built_in(found: EnvSpec | Factory) -> bool:
    if not isinstance(found, EnvSpec) or found.additional_wrappers:
        return False
    entry_points = filter(None, (found.entry_point, found.vector_entry_point))
    return all(str(x).startswith(("gymnasium.envs.", "pronk.envs.")) for x in entry_points)


def _wants_index(found: EnvSpec | Factory) -> bool:
    factory = found.entry_point if isinstance(found, EnvSpec) else found
    if isinstance(factory, str):
        factory = load_env_creator(factory)
    with suppress(ValueError):  # A built-in may have no signature.
        return factory is not None and _INDEX in inspect.signature(factory).parameters
    return False


def _vector(
    found: EnvSpec | Factory, kwargs: dict[str, Any], count: int, calls: Calls
) -> VectorEnv[Any, Any, Any] | None:
    if not isinstance(found, EnvSpec) or not found.vector_entry_point or found.additional_wrappers:
        return None
    try:
        env = gymnasium.make_vec(found, count, "vector_entry_point", **kwargs)
    except TypeError:
        if found.entry_point is None:
            raise
        return None  # The single form may take arguments that the vector form doesn't.
    if env.metadata.get("autoreset_mode") in (AutoresetMode.NEXT_STEP, "NextStep"):
        return env
    close_all([env.close], calls)
    if found.entry_point is None:
        raise InputError(f"{found.id} is vector-only, and lacks next-step autoreset")
    return None


def _single(
    found: EnvSpec | Factory, config: EnvConfig, index: dict[str, int], calls: Calls
) -> gymnasium.Env[Any, Any]:
    kwargs: dict[str, Any] = {**config.kwargs, **index}
    if isinstance(found, EnvSpec):
        env = gymnasium.make(found, **{"disable_env_checker": True, **kwargs})
    else:
        env = found(**kwargs)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"env.id should give a gymnasium.Env, and gave a {type(env).__name__}")
    try:
        for wrapper in config.wrappers:
            env = build("env.wrappers", wrapper, {}, env)
    except BaseException:
        close_all([env.close], calls)
        raise
    return env
