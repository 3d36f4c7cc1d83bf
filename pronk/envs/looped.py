"""Single Gymnasium environments, stepped one after another."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from pronk.data.comparing import spaces_difference
from pronk.data.nesting import ObservationReader, Parts, flat_mask, unbatcher, with_info_mask
from pronk.data.spaces import MASK, Array, EnvSpaces
from pronk.data.values import as_rewards
from pronk.envs.calls import Calls
from pronk.envs.closing import close_all
from pronk.envs.exits import raise_as_error
from pronk.envs.info import InfoStats
from pronk.envs.interface import Step
from pronk.errors import InputError, RunError

_PLAIN_NUMBERS = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_])


class LoopedEnvs:
    """A batch of single environments, stepped in a loop.

    An environment resets immediately after a termination, and on a dummy step after a truncation. A
    final observation therefore takes a row of the chunk only where a loss will bootstrap from it.
    """

    may_use_torch = True

    def __init__(
        self,
        make: Callable[[int], gymnasium.Env[Any, Any]],
        count: int,
        metrics: Mapping[str, str],
        calls: Calls,
    ) -> None:
        self._envs: list[gymnasium.Env[Any, Any]] = []
        self._calls = calls
        try:
            for i in range(count):
                calls.begin("reset")
                self._envs.append(env := make(i))
                spaces = EnvSpaces(env.observation_space, env.action_space)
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
        self._info, self._has_metrics = InfoStats(metrics, count), bool(metrics)
        self._truncated = np.zeros(count, bool)

    def reset(self, seeds: Array) -> Parts:
        for i, (env, seed) in enumerate(zip(self._envs, seeds.tolist(), strict=True)):
            self._calls.begin("reset")
            try:
                observation, info = env.reset(seed=seed)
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
        for i, (env, action) in enumerate(zip(self._envs, self._unbatch(actions), strict=True)):
            try:
                if not dummy[i]:
                    begin("step")
                    observation, reward, terminated[i], truncated[i], info = env.step(action)
                    is_plain = type(reward) in _PLAIN_NUMBERS
                    rewards[i] = reward if is_plain else as_rewards(reward, 1)[0]
                    if self._has_metrics:
                        self._info.note(i, info)
                if dummy[i] or terminated[i]:
                    begin("reset")
                    observation, info = env.reset()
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

    def close(self) -> None:
        envs, self._envs = self._envs, []
        close_all([env.close for env in envs], self._calls)
