"""The program that imports and makes an environment on behalf of `Probe`.

Its argument is the descriptor of a connection, on which each request gets one answer. An error
ends the program, as it would end an actor.
"""

import atexit
import json
import os
import secrets
import sys
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection

import numpy as np
from gymnasium.envs.registration import EnvSpec

from pronk.config.env import EnvConfig
from pronk.envs.interface import Envs
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.errors import InputError, PronkError, describe
from pronk.service.program import ending_at_once, host_environments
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
                case _:
                    return
            connection.send_bytes(answer)


def _exists(env_id: str) -> bool:
    try:
        find_env(env_id)
    except InputError:
        return False
    return True


def _registration(config: EnvConfig, also_suggest: list[str]) -> tuple[bool, float | None]:
    found = find_env(config.id, also_suggest)
    threshold = found.reward_threshold if isinstance(found, EnvSpec) else None
    return bool(atari_game(found, config.kwargs)), None if threshold is None else float(threshold)


def _reset(envs: Envs, config: EnvConfig) -> None:
    try:
        envs.reset(np.array([secrets.randbits(30) for _ in config.each_task()]))
    except PronkError:
        raise
    except Exception as error:
        raise InputError(f"can't reset {config.id}: {describe(error)}") from error


def _spaces(envs: Envs) -> bytes:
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
