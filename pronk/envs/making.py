"""Makes a batch of environments, in the fastest form that handles episode ends exactly."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from pronk.config.dataset import NO_ENV
from pronk.config.env import AtariConfig, EnvConfig
from pronk.envs.attributes import Attributes
from pronk.envs.checks.calls import Calls, close_all, raise_as_error
from pronk.envs.factories import EnvFactory
from pronk.envs.games.pettingzoo import is_game
from pronk.envs.games.seats import Games
from pronk.envs.interface import Envs
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.vector.concurrent import AdaptiveEnvs, ThreadedEnvs
from pronk.envs.vector.finals import copying_in_workers
from pronk.envs.vector.looped import LoopedEnvs
from pronk.envs.vector.native import EnvPoolEnvs, NativeEnvs, is_envpool
from pronk.envs.vector.tasks import TaskEnvs, task_of_each
from pronk.errors import InputError, PronkError, describe
from pronk.host.extras import install_command

AnyEnvs = Envs | Games
"""Environments with one agent each, or games with several. They differ in how they are stepped."""


def make_envs(
    config: EnvConfig,
    count: int,
    threads: int = 1,
    first_index: int = 0,
    calls: Calls | None = None,
    each: Callable[[Any], Any] | None = None,
    *,
    attributes: Attributes | None = None,
    is_trained: bool = False,
    may_restart: bool = False,
    quiet: bool = False,
    reads_state: bool = False,
) -> AnyEnvs:
    """Makes `count` copies of the environment, and at least one for each of `env.tasks`.

    For a PettingZoo environment, it makes as many games as fit in `count` seats.

    Args:
        config: the `env` section.
        count: the number of copies.
        threads: the most CPU threads that a native simulator may use.
        first_index: the first of the numbers for a factory with the parameter `env_index`.
        calls: where to record the calls for the watchdog.
        each: the outermost wrapper for each copy or vector environment, except for Atari games.
        attributes: what sets `env.attributes`, if the caller is going to change them.
        is_trained: the copies are for a saved policy, so a wrapper that training would refuse only
            causes a warning.
        may_restart: the caller handles `EnvsRestarted`, so copies that wait may move to threads.
        quiet: give no warnings, because the run's other environments give them.
        reads_state: games also give their `state()`, for a central critic.
    """
    if config.id == NO_ENV:
        raise InputError("this run learned from a data set alone; name an environment with env.id")
    calls, groups = calls or Calls(), dict[str, Any]()
    tasks, attributes = config.each_task(), attributes or Attributes(config)
    counts = np.bincount(task_of_each(len(tasks), max(count, len(tasks)))).tolist()
    warn = not quiet and (is_trained or first_index == 0)
    singles: dict[int, tuple[int, Any]] = {}
    try:
        for (name, task), share in zip(tasks.items(), counts, strict=True):
            calls.begin("reset")
            found = find_env(task.id)
            factory = EnvFactory(
                found, task, first_index, calls, each, attributes, is_trained, warn, singles
            )
            options = share, threads, may_restart, reads_state
            groups[name] = made = _naming_failures(task, _batch, factory, *options)
            if isinstance(made, Games) and len(tasks) > 1:
                raise InputError(f"env.tasks are for single agents, and {task.id} has several")
            first_index += share
        attributes.check()
        return made if len(groups) == 1 else TaskEnvs(groups, counts)
    except BaseException:
        for made in groups.values():
            made.close()
        raise
    finally:
        calls.end()


def _batch(
    factory: EnvFactory, count: int, threads: int, may_restart: bool, reads_state: bool
) -> AnyEnvs:
    config, found, calls = factory.config, factory.found, factory.calls
    if game := atari_game(found, config.kwargs):
        from pronk.envs.vector.atari import AtariEnvs

        return AtariEnvs(game, config, count, threads, calls, warn=factory.warn)
    # Format 1 saved sticky_actions=0 for every environment.
    if config.atari not in (AtariConfig(), AtariConfig(sticky_actions=0)):
        raise InputError(f"env.atari is for Atari games from pixels, but {config.id} is not one")
    with copying_in_workers():
        made = factory.vector_or_first(count)
    if is_game(made):
        return Games(lambda i: factory.single(i) if i else made, count, config, calls, reads_state)
    if config.policies or config.frozen_policies:
        close_all([made.close], calls)
        raise InputError(
            f"env.policies and env.frozen_policies are for several agents, and {config.id} has one"
        )
    if not isinstance(made, VectorEnv):
        return _singles(factory, made, count, may_restart)
    try:
        if is_envpool(made):
            return EnvPoolEnvs(made, config, calls, threads)
        return NativeEnvs(made, config, calls)
    except BaseException:
        close_all([made.close], calls)
        raise


def _singles(factory: EnvFactory, first: Any, count: int, may_restart: bool) -> Envs:
    config, calls = factory.config, factory.calls
    if config.concurrent and count > 1:
        first.close()  # Each copy is made on the thread that steps it.
        return ThreadedEnvs(factory.single, count, config, calls)
    looped = LoopedEnvs(lambda i: factory.single(i) if i else first, count, config, calls)
    if config.concurrent is None and may_restart and count > 1:
        return AdaptiveEnvs(looped, factory, count)
    return looped


def _naming_failures(task: EnvConfig, make: Callable[..., AnyEnvs], *arguments: Any) -> AnyEnvs:
    """Calls `make`, and turns any failure into an InputError that names the environment."""
    try:
        return make(*arguments)
    except PronkError:
        raise
    except SystemExit as exiting:
        raise_as_error(exiting, InputError, f"can't make {task.id}")
    except Exception as error:
        cause: BaseException = error
        # Gymnasium re-raised the original error.
        if " was raised from the environment creator" in str(error):
            cause = error.__cause__ or error
        words = describe(cause)
        if "MuJoCo is not installed" in words:
            words = f"it needs MuJoCo: {install_command('mujoco')}"
        for variable in task.secrets.values():  # Gymnasium's errors list all the arguments.
            if value := os.environ.get(variable):
                words = words.replace(repr(value)[1:-1], "(hidden)").replace(value, "(hidden)")
        raise InputError(f"can't make {task.id}: {words}") from None if task.secrets else cause
