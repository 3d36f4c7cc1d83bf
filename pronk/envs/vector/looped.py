"""Single Gymnasium environments, stepped one after another."""

import re
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from pronk.config.env import EnvConfig
from pronk.data.nesting import ObservationReader, Parts, flat_mask, unbatcher, with_info_mask
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import MASK, Array
from pronk.data.values import as_rewards
from pronk.envs.checks.calls import Calls, close_all, raise_as_error
from pronk.envs.conventions import interface_error
from pronk.envs.info import InfoStats, as_info
from pronk.envs.interface import Step, declared_spaces
from pronk.errors import InputError, RunError

_PLAIN_NUMBERS = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_])


class LoopedEnvs:
    """A batch of single environments, stepped in a loop.

    An environment resets immediately after a termination, and on a dummy step after a truncation. A
    final observation therefore takes a row of the chunk only where a loss will bootstrap from it.
    """

    is_concurrent = False

    def __init__(
        self,
        make: Callable[[int], gymnasium.Env[Any, Any]],
        count: int,
        config: EnvConfig,
        calls: Calls,
    ) -> None:
        self._envs: list[gymnasium.Env[Any, Any]] = []
        self._calls = calls
        try:
            for i in range(count):
                calls.begin("reset")
                self._envs.append(env := make(i))
                spaces = declared_spaces(env.observation_space, env.action_space, config)
                if i == 0:
                    self.spaces = spaces
                elif difference := spaces_difference(self.spaces, spaces):
                    raise InputError(
                        f"the copies of the environment must have the same spaces, but copy {i} "
                        f"differs from copy 0: {difference}"
                    )
        except BaseException:
            self.close()
            raise
        self._unbatch = unbatcher(self.spaces.action)
        self._info, self._has_metrics = InfoStats(config.metrics, count), bool(config.metrics)
        self._truncated = np.zeros(count, bool)

    def reset(self, seeds: Array) -> Parts:
        for i, (env, seed) in enumerate(zip(self._envs, seeds.tolist(), strict=True)):
            self._calls.begin("reset")
            try:
                observation, info = _first_reset(env, seed)
            except SystemExit as exiting:
                raise_as_error(exiting, RunError, "the environment's reset failed")
            if i == 0:
                if MASK in info:
                    self.spaces = with_info_mask(self.spaces, len(flat_mask(info[MASK])))
                self._reader = ObservationReader(self.spaces)
                self._observations = self._reader.zeros(len(seeds))
            self._reader.write(self._observations, i, observation, info)
        self._calls.end()
        self._info.restart()
        self._truncated = np.zeros_like(self._truncated)
        return self._reader.check(self._observations)

    def step(self, actions: Parts) -> Step:
        dummy, begin, write = self._truncated, self._calls.begin, self._reader.write
        rewards = np.zeros(len(dummy))
        terminated, truncated = np.zeros((2, len(dummy)), bool)
        each = zip(self._envs, self._unbatch(actions), dummy.tolist(), strict=True)
        for i, (env, action, is_dummy) in enumerate(each):
            try:
                if not is_dummy:
                    begin("step")
                    if len(result := env.step(action)) != 5:
                        raise interface_error("step", f"returned {len(result)} values")
                    observation, reward, is_terminal, is_cut, info = result
                    if type(info) is not dict:
                        info = as_info(info)
                    is_plain = type(reward) in _PLAIN_NUMBERS
                    rewards[i] = reward if is_plain else as_rewards(reward, 1)[0]
                    if self._has_metrics:
                        self._info.note(i, info)
                    if is_terminal or is_cut:
                        terminated[i], truncated[i] = bool(is_terminal), bool(is_cut)
                        self._info.note_end(i, info)
                if is_dummy or is_terminal:
                    begin("reset")
                    observation, info = _after_reset(env.reset())
            except SystemExit as exiting:
                raise_as_error(exiting, RunError, f"the environment's {self._calls.kind} failed")
            write(self._observations, i, observation, info)
        self._calls.end()
        self._truncated, finished = truncated & ~terminated, terminated | truncated
        return Step(
            observations=self._reader.check(self._observations),
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            reset=dummy | terminated,
            valid=~dummy,
            finished=finished,
            info=self._info.end_step(~dummy, finished),
        )

    def abandon(self, wanted: Array) -> Array:
        self._truncated = self._truncated | wanted
        self._info.restart(wanted)
        return wanted

    def close(self) -> None:
        envs, self._envs = self._envs, []
        close_all([env.close for env in envs], self._calls)


def _first_reset(env: gymnasium.Env[Any, Any], seed: int) -> tuple[Any, dict[str, Any]]:
    """Resets with a seed, and explains a `reset` that has gym's old interface."""
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if not re.search("unexpected keyword argument '(seed|options)'", str(error)):
            raise
        raise interface_error("reset", "takes no `seed` or no `options`") from None
    return _after_reset(result)


def _after_reset(result: Any) -> tuple[Any, dict[str, Any]]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if not (is_pair and (result[1] is None or hasattr(result[1], "get"))):
        raise interface_error("reset", "did not return an observation and an `info` dict")
    return result[0], as_info(result[1])
