"""Makes the fastest batch of environments that is exact at the end of an episode."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from pronk.config.env import AtariConfig, EnvConfig
from pronk.envs.interface import Envs
from pronk.envs.lookup import Factory, atari_game, find_env
from pronk.envs.looped import LoopedEnvs
from pronk.envs.native import NativeEnvs
from pronk.errors import InputError, PronkError


def make_envs(config: EnvConfig, count: int, threads: int = 1) -> Envs:
    """`count` copies of the environment, on at most `threads` threads."""
    found = find_env(config.id)
    if game := atari_game(found):
        if config.kwargs:
            raise InputError("Atari games take their settings from env.atari, not from env.kwargs")
        from pronk.envs.atari import AtariEnvs

        return AtariEnvs(game, config.atari, count, threads)
    if config.atari != AtariConfig():
        raise InputError(f"env.atari is for Atari games, and {config.id} is not one")
    try:
        return _native(found, config.kwargs, count) or LoopedEnvs(
            [_single(found, config.kwargs) for _ in range(count)]
        )
    except PronkError:
        raise
    except Exception as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"can't make {config.id}: {type(error).__name__}: {cause}") from error


def _native(found: EnvSpec | Factory, kwargs: dict[str, Any], count: int) -> NativeEnvs | None:
    if not isinstance(found, EnvSpec) or not found.vector_entry_point or found.additional_wrappers:
        return None
    try:
        env = gymnasium.make_vec(found, count, "vector_entry_point", **kwargs)
    except TypeError:
        if found.entry_point is None:
            raise
        return None  # The single form may take arguments that the vector form doesn't.
    if env.metadata.get("autoreset_mode") in (AutoresetMode.NEXT_STEP, "NextStep"):
        return NativeEnvs(env)
    env.close()
    if found.entry_point is None:
        raise InputError(f"{found.id} has only a vector form, and that lacks next-step autoreset")
    return None


def _single(found: EnvSpec | Factory, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    if isinstance(found, EnvSpec):
        return gymnasium.make(found, **{"disable_env_checker": True, **kwargs})
    env = found(**kwargs)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"env.id should give a gymnasium.Env, and gave a {type(env).__name__}")
    return env
