"""The helper that imports, makes and tries an environment on behalf of `Probe`."""

import atexit
import secrets
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from pronk.config.env import EnvConfig
from pronk.data.goals import has_goals
from pronk.data.nesting import Parts
from pronk.envs.games.seats import Games
from pronk.envs.lookup import find_env
from pronk.envs.making import make_envs
from pronk.envs.registration import registration_of
from pronk.envs.sharing import find_shared
from pronk.envs.trial import can_relabel, play_games, play_trial
from pronk.errors import InputError, PronkError, describe
from pronk.launch.local.helpers import answer_requests, connect_to_launcher
from pronk.recipes.facts import Shared, Trial
from pronk.runtime.program import ending_at_once, host_environments
from pronk.wire.spaces import encode_spaces


class Examiner:
    """Has a method for each request."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._first: Parts | None = None
        self._is_open = False

    def exists(self, env_id: str) -> bool:
        try:
            find_env(env_id)
        except InputError:
            return False
        return True

    def find(self, section: dict[str, Any], also_suggest: list[str]) -> dict[str, Any]:
        tasks = EnvConfig.model_validate(section).each_task().values()
        first, *_ = (registration_of(task, also_suggest) for task in tasks)
        return asdict(first)

    def make(self, section: dict[str, Any]) -> str:
        self._stack.close()
        self._config = EnvConfig.model_validate(section)
        self._envs = self._stack.enter_context(closing(make_envs(self._config, 1, quiet=True)))
        self._is_open = True
        return self._spaces()

    def reset(self) -> str:
        try:
            self._envs.reset(np.array([secrets.randbits(30) for _ in self._config.each_task()]))
        except PronkError:
            raise
        except Exception as error:
            raise InputError(f"can't reset {self._config.id}: {describe(error)}") from error
        return self._spaces()

    def begin_trial(self) -> None:
        with suppress(Exception):  # See `Probe.trial`.
            self._first = self._envs.reset(np.arange(self._envs.spaces.tasks))

    def trial(self) -> dict[str, Any]:
        with suppress(Exception):  # See `Probe.trial`.
            if self._first:
                return asdict(self._play(self._first))
        return {}

    def begin_shared(self) -> bool:
        """Makes and resets a copy, which shows how slow that is. Returns whether to go on."""
        if all(map(_is_gymnasiums_own, self._config.each_task().values())):
            return False
        with suppress(Exception):  # See `Probe.trial`.
            if not self._is_open:
                self.make(self._config.model_dump(mode="json"))
            self._envs.reset(np.arange(self._envs.spaces.tasks))
            return True
        return False

    def shared(self) -> Shared:
        with suppress(Exception):  # See `Probe.trial`.
            return find_shared(self._config, self._envs)
        return "nothing"

    def _play(self, first: Parts) -> Trial:
        if isinstance(self._envs, Games):
            return play_games(self._envs)
        trial = play_trial(self._envs, first)
        if not has_goals(self._envs.spaces.parts()):
            return trial
        self._stack.close()  # It may hold a port or a licence that the next copy needs.
        self._is_open = False
        return replace(trial, can_relabel=can_relabel(self._config))

    def _spaces(self) -> str:
        return encode_spaces(self._envs.spaces.parts()).SerializeToString().hex()


def _is_gymnasiums_own(config: EnvConfig) -> bool:
    """These are known to keep their copies apart, so a launch needn't wait to see that."""
    found = find_env(config.id)
    entry_point = found.entry_point if isinstance(found, EnvSpec) else ""
    return str(entry_point).startswith(("gymnasium.", "ale_py.")) and not config.wrappers


if __name__ == "__main__":
    with ending_at_once("pronk-probe"):
        host_environments()
        # It stays open until the process ends, so that an error is printed before it is noticed.
        launcher = connect_to_launcher()
        with ExitStack() as environments:
            answer_requests(launcher, Examiner(environments))
        atexit._run_exitfuncs()  # Python's own exit would wait for the environment's threads.
