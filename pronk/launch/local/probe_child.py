"""The program that imports and makes an environment on behalf of `Probe`.

Its argument is the descriptor of a connection, on which each request gets one answer. An error
ends the program, as it would end an actor.
"""

import atexit
import json
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import cast

import numpy as np
from gymnasium.envs.registration import EnvSpec

from pronk.config.env import EnvConfig
from pronk.config.observed import Registration, Trial
from pronk.data.goals import has_goals
from pronk.data.nesting import Parts
from pronk.envs.games.seats import Games
from pronk.envs.interface import Envs
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.envs.trial import can_relabel, play_games, play_trial
from pronk.errors import InputError, PronkError, describe
from pronk.host.gpus import count_usable_gpus
from pronk.runtime.program import ending_at_once, host_environments
from pronk.wire.spaces import encode_spaces


def answer_requests(connection: Connection) -> None:
    with ExitStack() as stack:
        while True:
            match json.loads(connection.recv_bytes()):
                case {"ask": "exists", "id": env_id}:
                    answer = json.dumps(_exists(env_id)).encode()
                case {"ask": "find", "config": section, "also_suggest": also_suggest}:
                    tasks = EnvConfig.model_validate(section).each_task().values()
                    first, *_ = (_registration(task, also_suggest) for task in tasks)
                    answer = json.dumps(first).encode()
                case {"ask": "make", "config": section}:
                    stack.close()
                    config = EnvConfig.model_validate(section)
                    envs = stack.enter_context(closing(make_envs(config, 1, quiet=True)))
                    answer = _spaces(envs)
                case {"ask": "reset"}:
                    _reset(envs, config)
                    answer = _spaces(envs)
                case {"ask": "begin"}:
                    observed: Parts | None = None
                    with suppress(Exception):  # See `Probe.trial`.
                        observed = envs.reset(np.arange(envs.spaces.tasks))
                    answer = b""
                case {"ask": "trial"}:
                    trial = _trial(envs, observed, config, stack.close) if observed else None
                    answer = json.dumps(trial).encode()
                case {"ask": "gpus"}:
                    answer = str(count_usable_gpus()).encode()
                case _:
                    return
            connection.send_bytes(answer)


def _exists(env_id: str) -> bool:
    try:
        find_env(env_id)
    except InputError:
        return False
    return True


def _registration(config: EnvConfig, also_suggest: list[str]) -> Registration:
    found = find_env(config.id, also_suggest)
    is_atari = bool(atari_game(found, config.kwargs))
    if not isinstance(found, EnvSpec):
        return Registration(is_atari, None, None)
    threshold = None if found.reward_threshold is None else float(found.reward_threshold)
    limit = config.kwargs.get("max_episode_steps") or found.max_episode_steps
    is_limited = isinstance(limit, int | float | np.number) and 0 < limit < np.inf
    return Registration(is_atari, threshold, int(cast(int, limit)) if is_limited else None)


def _trial(
    envs: Envs | Games, first: Parts, config: EnvConfig, close: Callable[[], None]
) -> Trial | None:
    with suppress(Exception):  # See `Probe.trial`.
        if isinstance(envs, Games):
            return play_games(envs)
        trial = play_trial(envs, first)
        if trial and has_goals(envs.spaces.parts()):
            close()  # It may hold a port or a licence that the next copy needs.
            return trial._replace(can_relabel=can_relabel(config))
        return trial
    return None


def _reset(envs: Envs | Games, config: EnvConfig) -> None:
    try:
        envs.reset(np.array([secrets.randbits(30) for _ in config.each_task()]))
    except PronkError:
        raise
    except Exception as error:
        raise InputError(f"can't reset {config.id}: {describe(error)}") from error


def _spaces(envs: Envs | Games) -> bytes:
    return encode_spaces(envs.spaces.parts()).SerializeToString()


if __name__ == "__main__":
    with ending_at_once("pronk-probe"):
        host_environments()
        descriptor = int(sys.argv.pop())  # The environment may parse the command line.
        os.set_inheritable(descriptor, False)
        # It stays open until the process ends, so that an error is printed before it is noticed.
        launcher = Connection(descriptor)
        answer_requests(launcher)
        atexit._run_exitfuncs()  # Python's own exit would wait for the environment's threads.
