"""Steps single environments on threads, for simulators that wait rather than compute."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn

import gymnasium
import numpy as np

from pronk.config.env import EnvConfig
from pronk.data.nesting import Parts
from pronk.data.spaces import Array
from pronk.envs.checks.calls import Calls
from pronk.envs.factories import EnvFactory
from pronk.envs.info import as_info
from pronk.envs.interface import EnvsRestarted, Step
from pronk.envs.vector.looped import LoopedEnvs
from pronk.errors import StopSignal, describe
from pronk.host.resources import voluntary_switches

log = logging.getLogger(__name__)

_TRIAL_STEPS = 8
_WAITS_IN_A_ROW = 3
_MIN_WAIT_SECONDS = 3e-4
_MAX_AUTOMATIC_THREADS = 1024


class _OnThread:
    """An environment that is made, stepped and closed on one thread of its own.

    `start_step` and `start_reset` begin a call, and `step` and `reset` wait for its result.
    """

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]]) -> None:
        self._thread = ThreadPoolExecutor(1, "environment")
        self._env = env = self._thread.submit(make).result()
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._stepping = self._resetting = Future[Any]()

    def start_step(self, action: Any) -> None:
        self._stepping = self._thread.submit(self._step, action)

    def start_reset(self, **seed: int) -> None:
        self._resetting = self._thread.submit(self._env.reset, **seed)  # type: ignore[arg-type]

    def step(self, action: Any) -> Any:
        return self._stepping.result()

    def reset(self, **_: Any) -> Any:
        return self._resetting.result()

    def close(self) -> None:
        closing = self._thread.submit(self._env.close)
        self._thread.shutdown(wait=False)
        closing.result()

    def _step(self, action: Any) -> Any:
        result = self._env.step(action)
        if len(result) == 5 and result[2]:
            self.start_reset()
            return *result[:4], dict(as_info(result[4]))  # The reset may reuse the dict.
        return result


class ThreadedEnvs(LoopedEnvs):
    """Starts every environment's call at once. The inherited loop then collects the results."""

    is_concurrent = True
    _envs: list[Any]

    def __init__(
        self,
        make: Callable[[int], gymnasium.Env[Any, Any]],
        count: int,
        config: EnvConfig,
        calls: Calls,
    ) -> None:
        super().__init__(lambda i: _OnThread(lambda: make(i)), count, config, calls)  # type: ignore[arg-type,return-value]

    def reset(self, seeds: Array) -> Parts:
        for env, seed in zip(self._envs, seeds.tolist(), strict=True):
            env.start_reset(seed=seed)
        return super().reset(seeds)

    def step(self, actions: Parts) -> Step:
        for env, action, is_over in zip(
            self._envs, self._unbatch(actions), self._truncated, strict=True
        ):
            if is_over:
                env.start_reset()
            else:
                env.start_step(action)
        return super().step(actions)


class AdaptiveEnvs:
    """Steps environments in a loop, and moves to threads if their first steps mostly wait.

    An environment may work only on the thread that made it, so a move makes new ones and raises
    `EnvsRestarted`. If they fail at once, for example because they use signals, it moves back.
    """

    def __init__(self, looped: LoopedEnvs, factory: EnvFactory, count: int) -> None:
        self._envs, self._factory, self._count = looped, factory, count
        self.spaces = looped.spaces
        self._trial_steps = _TRIAL_STEPS if count <= _MAX_AUTOMATIC_THREADS else 0
        self._waits_in_a_row = 0

    @property
    def is_concurrent(self) -> bool:
        return self._envs.is_concurrent

    def reset(self, seeds: Array) -> Parts:
        try:
            observations = self._envs.reset(seeds)
        except Exception as error:
            if not self.is_concurrent:
                raise
            self._leave_threads(error)
            observations = self._envs.reset(seeds)
        self.spaces = self._envs.spaces
        return observations

    def step(self, actions: Parts) -> Step:
        if not self._trial_steps:
            return self._envs.step(actions)
        self._trial_steps -= 1
        if self.is_concurrent:
            return self._first_steps_on_threads(actions)
        before = _usage()
        step = self._envs.step(actions)
        seconds, cpu_seconds, waits = (_usage() - before) / self._count
        # A busy machine also makes steps slow, but only a wait gives up the CPU voluntarily.
        has_waited = waits >= 0.5 and seconds - cpu_seconds > max(cpu_seconds, _MIN_WAIT_SECONDS)
        self._waits_in_a_row = self._waits_in_a_row + 1 if has_waited else 0
        if self._waits_in_a_row == _WAITS_IN_A_ROW:
            self._move_to_threads(seconds - cpu_seconds)
        return step

    def abandon(self, wanted: Array) -> Array:
        return self._envs.abandon(wanted)

    def close(self) -> None:
        self._envs.close()

    def _first_steps_on_threads(self, actions: Parts) -> Step:
        try:
            return self._envs.step(actions)
        except Exception as error:
            self._leave_threads(error)
            raise EnvsRestarted from None

    def _move_to_threads(self, seconds: float) -> NoReturn:
        if self._factory.warn:
            log.warning(
                "%s waits for %.1f ms in each step, so its copies now run on separate threads; "
                "if they share something that isn't thread-safe, set env.concurrent=false",
                self._factory.config.id,
                1000 * seconds,
            )
        try:
            self._remake(ThreadedEnvs)
            self._trial_steps = _TRIAL_STEPS
        except (Exception, SystemExit) as error:
            if isinstance(error, StopSignal):
                raise
            self._leave_threads(error)
        raise EnvsRestarted

    def _leave_threads(self, error: BaseException) -> None:
        if self._factory.warn:
            log.warning("the copies failed on threads, so they step in turn: %s", describe(error))
        self._remake(LoopedEnvs)
        self._trial_steps = 0

    def _remake(self, kind: type[LoopedEnvs]) -> None:
        factory = self._factory
        self._envs.close()
        self._envs = kind(factory.single, self._count, factory.config, factory.calls)


def _usage() -> Array:
    """Returns the time, and this thread's CPU time and voluntary context switches so far."""
    return np.array([time.perf_counter(), time.thread_time(), voluntary_switches()])
