"""Single Gymnasium environments, stepped one after another."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from pronk.envs.calls import Calls
from pronk.envs.info import InfoTally
from pronk.envs.interface import Step
from pronk.nesting import ObservationReader, Parts, flat_mask, unbatcher, with_info_mask
from pronk.spaces import MASK, Array, EnvSpaces


class LoopedEnvs:
    """Resets at once after a termination, and on a dummy step after a truncation.

    So a final observation takes a row of the chunk only where a loss will bootstrap from it.
    """

    def __init__(
        self,
        make: Callable[[int], gymnasium.Env[Any, Any]],
        count: int,
        metrics: Mapping[str, str],
        calls: Calls,
    ) -> None:
        self._envs = []
        with ExitStack() as closers:  # All are closed, even if one can't be made or closed.
            for i in range(count):
                calls.begin("reset")
                self._envs.append(make(i))
                closers.callback(self._envs[i].close)
            self.spaces = EnvSpaces(self._envs[0].observation_space, self._envs[0].action_space)
            self._closers = closers.pop_all()
        self._calls = calls
        self._unbatch = unbatcher(self.spaces.action)
        self._info, self._has_metrics = InfoTally(metrics, count), bool(metrics)
        self._truncated = np.zeros(count, bool)

    def reset(self, seeds: Array) -> Parts:
        for i, (env, seed) in enumerate(zip(self._envs, seeds.tolist(), strict=True)):
            self._calls.begin("reset")
            observation, info = env.reset(seed=seed)
            if i == 0:
                if MASK in info:
                    self.spaces = with_info_mask(self.spaces, len(flat_mask(info[MASK])))
                self._reader = ObservationReader(self.spaces)
                self._observations = self._reader.zeros(len(seeds))
            self._reader.write(self._observations, i, observation, info)
        self._calls.end()
        self._truncated = np.zeros_like(self._truncated)
        return self._reader.check(self._observations)

    def step(self, actions: Parts) -> Step:
        dummy, begin, write = self._truncated, self._calls.begin, self._reader.write
        rewards = np.zeros(len(dummy))
        terminated, truncated = np.zeros((2, len(dummy)), bool)
        for i, (env, action) in enumerate(zip(self._envs, self._unbatch(actions), strict=True)):
            if not dummy[i]:
                begin("step")
                observation, reward, terminated[i], truncated[i], info = env.step(action)
                rewards[i] = reward.item() if isinstance(reward, np.ndarray) else reward
                if self._has_metrics:
                    self._info.note(i, info)
            if dummy[i] or terminated[i]:
                begin("reset")
                observation, info = env.reset()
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
        self._calls.end()
        self._closers.close()
