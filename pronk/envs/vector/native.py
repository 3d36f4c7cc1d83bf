"""Runs a Gymnasium vector environment as one batch."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from pronk.config.env import EnvConfig
from pronk.data.nesting import ObservationReader, Parts, flat_masks, nest, with_info_mask
from pronk.data.padded import PaddedText
from pronk.data.spaces import MASK, Array, EnvSpaces
from pronk.data.values import as_numbers, as_rewards
from pronk.envs.checks.calls import Calls, close_all, raise_as_error
from pronk.envs.info import InfoStats, as_info
from pronk.envs.interface import Step, declared_spaces
from pronk.envs.vector.finals import CopyAtEnd
from pronk.errors import InputError, RunError

_FINAL_KEYS = "final_obs", "final_observation"


class NativeEnvs:
    """Wraps a vector environment of any autoreset mode.

    With next-step autoreset, it marks the dummy steps. In the other modes there are none, so a
    truncated episode's last observation goes in `Step.final_observations`.
    """

    is_concurrent = False

    def __init__(self, env: VectorEnv[Any, Any, Any], config: EnvConfig, calls: Calls) -> None:
        self._env = env
        self._calls = calls
        self.spaces = declared_spaces(env.single_observation_space, env.single_action_space, config)
        _check_shared_memory(env, self.spaces)
        self._info = InfoStats(config.metrics, env.num_envs)
        self._resetting = np.zeros(env.num_envs, bool)
        self._mode = declared_mode(env)
        inner = env.unwrapped
        if self._mode is AutoresetMode.SAME_STEP and isinstance(inner, SyncVectorEnv):
            inner.envs = [CopyAtEnd(single) for single in inner.envs]

    def reset(self, seeds: Array) -> Parts:
        self._calls.begin("reset")
        try:
            observations, info = self._reset(seeds)
        except SystemExit as exiting:
            raise_as_error(exiting, RunError, "the environment's reset failed")
        self._calls.end()
        info = {} if info is None else info
        if not isinstance(info, Mapping):
            raise InputError(
                f"a vector environment's `info` should be one dict, not a {type(info).__name__}; "
                "remove any DictInfoToList wrapper"
            )
        self._info.restart()
        if MASK in info:
            self.spaces = with_info_mask(self.spaces, flat_masks(info[MASK]).shape[1])
        self._reader = ObservationReader(self.spaces)
        self._resetting = np.zeros_like(self._resetting)
        return self._reader.read_batch(observations, info)

    def step(self, actions: Parts) -> Step:
        dummy, valid = self._resetting, ~self._resetting
        may_reset = np.count_nonzero(dummy) or self._mode is AutoresetMode.SAME_STEP
        self._calls.begin("reset" if may_reset else "step")
        nested = nest(self.spaces.action, iter(actions.values()))
        try:
            observations, rewards, terminated, truncated, info = self._env.step(nested)
        except SystemExit as exiting:
            raise_as_error(exiting, RunError, "the environment's step failed")
        self._calls.end()
        info = as_info(info)
        if not (_is_flags(terminated) and _is_flags(truncated)):
            terminated = as_numbers("terminated", terminated).astype(bool).reshape(len(valid))
            truncated = as_numbers("truncated", truncated).astype(bool).reshape(len(valid))
        finished = terminated | truncated
        self._info.note_all(info, finished)
        step = Step(
            observations=self._reader.read_batch(observations, info),
            rewards=as_rewards(rewards, len(valid)),
            terminated=self._ends_return(terminated, valid, info),
            truncated=truncated,
            reset=dummy,
            valid=valid,
            finished=finished,
            info=self._info.end_step(valid, finished),
        )
        if self._mode is None and finished.any():  # Gymnasium's default is next-step.
            self._mode = AutoresetMode.SAME_STEP if has_finals(info) else AutoresetMode.NEXT_STEP
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = finished
        elif finished.any():
            is_reset = self._mode is AutoresetMode.SAME_STEP
            return self._with_finals(step, info) if is_reset else self._reset_finished(step)
        return step

    def abandon(self, wanted: Array) -> Array:
        """Few vector environments can reset only some of their copies."""
        return np.zeros_like(wanted)

    def close(self) -> None:
        close_all([self._env.close], self._calls)

    def _reset(self, seeds: Array) -> Any:
        return self._env.reset(seed=int(seeds[0]))

    def _with_finals(self, step: Step, info: Mapping[str, Any]) -> Step:
        """Adds the final observations that the environment has put in `info`."""
        if not (rows := np.flatnonzero(step.truncated & ~step.terminated).tolist()):
            return step._replace(reset=step.finished)
        finals = {name: x.copy() for name, x in step.observations.items()}
        given, final_info = _finals_in(info), info.get("final_info")
        masks = np.ones_like(finals[MASK]) if self.spaces.info_mask else None
        if masks is not None and isinstance(final_info, Mapping) and MASK in final_info:
            masks = flat_masks(_without_gaps(final_info[MASK]))
        for row in rows:
            final = _row_of(given, row, self.spaces.observation)
            self._reader.write(finals, row, final, {} if masks is None else {MASK: masks[row]})
        return step._replace(reset=step.finished, final_observations=self._reader.check(finals))

    def _reset_finished(self, step: Step) -> Step:
        """Resets the finished copies of an environment whose autoreset is disabled."""
        step = copy.deepcopy(step)  # The reset may overwrite the environment's arrays.
        self._calls.begin("reset")
        try:
            observations, info = self._env.reset(options={"reset_mask": step.finished.copy()})
        except SystemExit as exiting:
            raise_as_error(exiting, RunError, "the environment's reset failed")
        self._calls.end()
        if MASK in info:  # Only the copies that have reset give an `info`.
            info = {**info, MASK: _without_gaps(info[MASK])}
        firsts = self._reader.read_batch(observations, info)
        if self.spaces.info_mask:
            firsts[MASK] = np.where(step.finished[:, None], firsts[MASK], step.observations[MASK])
        finals = step.observations if (step.truncated & ~step.terminated).any() else None
        return step._replace(observations=firsts, reset=step.finished, final_observations=finals)

    def _ends_return(self, terminated: Array, valid: Array, info: Mapping[str, Any]) -> Array:
        return terminated


def _is_flags(given: Any) -> bool:
    return type(given) is np.ndarray and given.dtype == bool and given.ndim == 1


def _without_gaps(masks: Any) -> Any:
    """Gives another copy's mask to each copy that has none, for which Gymnasium leaves None."""
    if isinstance(masks, Mapping):
        return {key: _without_gaps(inner) for key, inner in masks.items()}
    if not (isinstance(masks, np.ndarray) and masks.dtype == object):
        return masks
    filler = next((mask for mask in masks if mask is not None), None)
    return [filler if mask is None else mask for mask in masks]


def _check_shared_memory(env: VectorEnv[Any, Any, Any], spaces: EnvSpaces) -> None:
    """Refuses text in shared memory, which Gymnasium reads only once, before the first reset."""
    inner = env.unwrapped
    has_text = any(isinstance(x, PaddedText) for x in spaces.parts().observations.values())
    if has_text and isinstance(inner, AsyncVectorEnv) and inner.shared_memory:
        raise InputError(
            "an AsyncVectorEnv never updates text that is in shared memory; make it with "
            "shared_memory=False"
        )


def is_envpool(env: VectorEnv[Any, Any, Any]) -> bool:
    return type(env.unwrapped).__name__.endswith("GymnasiumEnvPool")


class EnvPoolEnvs(NativeEnvs):
    """Remakes the pool at each reset. Otherwise every actor would play the same episodes."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], config: EnvConfig, calls: Calls, threads: int
    ) -> None:
        pool: Any = env.unwrapped
        if pool.config["batch_size"] not in (0, env.num_envs):
            raise InputError("Pronk steps an EnvPool as one batch, so leave its batch_size unset")
        super().__init__(env, config, calls)
        self._threads = pool.config["num_threads"] or threads

    def _reset(self, seeds: Array) -> Any:
        old: Any = self._env.unwrapped
        changes = {"env_seed": seeds.tolist(), "num_threads": self._threads}
        spec = type(old.spec)(old.spec.config._replace(**changes))
        new = type(old)(spec)
        vars(new).update(vars(old), spec=spec)
        holder: Any = self._env
        if holder is old:
            self._env = new
        else:
            while holder.env is not old:
                holder = holder.env
            holder.env = new
        old.close()
        return self._env.reset()


def declared_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode | None:
    # `metadata` comes second, since some of Gymnasium's share that dict between instances.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return AutoresetMode(mode) if mode else None


def has_finals(info: Mapping[str, Any]) -> bool:
    return any(key in info for key in _FINAL_KEYS)


def _finals_in(info: Mapping[str, Any]) -> Any:
    """Returns the final observations in a step's `info`, for `_row_of`."""
    if not has_finals(info):
        raise InputError(
            "the vector environment resets in the same step, so a truncation needs the episode's "
            "last observation in info['final_obs']"
        )
    return next(info[key] for key in _FINAL_KEYS if key in info)


def _row_of(observations: Any, row: int, space: Space[Any]) -> Any:
    """Returns one environment's observation, from a batch or from a list of observations."""
    if isinstance(space, Dict) and isinstance(observations, Mapping):
        return {key: _row_of(observations[key], row, space[key]) for key in space.spaces}
    if isinstance(space, Tuple) and isinstance(observations, tuple):
        return tuple(_row_of(x, row, inner) for x, inner in zip(observations, space, strict=False))
    return observations[row]
