"""Aggregates the `info` keys listed in `env.metrics` over each episode."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from pronk.data.spaces import Array
from pronk.data.values import as_array
from pronk.errors import InputError, suggest

log = logging.getLogger(__name__)

_EPISODES_BEFORE_WARNING = 100


class InfoStats:
    """Each environment's aggregates for its current episode. Steps that lack a key are skipped."""

    def __init__(self, metrics: Mapping[str, str], envs: int) -> None:
        self._metrics = metrics
        self._given = np.full((envs, len(metrics)), np.nan)
        self._values = self._given.copy()
        self._counts = np.zeros_like(self._given)
        self._keys_seen: set[str] = set()
        self._episodes = 0

    def restart(self) -> None:
        """Forgets the episodes that are under way."""
        self._given[:], self._values[:], self._counts[:] = np.nan, np.nan, 0

    def note(self, env: int, info: Mapping[str, Any]) -> None:
        """Records one environment's `info` for this step."""
        for column, key in enumerate(self._metrics):
            self._given[env, column] = _numbers(key, info.get(key), ())
        self._remember_keys(info)

    def note_all(self, info: Mapping[str, Any]) -> None:
        """Records a vector environment's `info`, where `_key` marks the copies that gave `key`."""
        for column, key in enumerate(self._metrics):
            if key in info:
                values = _numbers(key, info[key], self._given.shape[:1])
                self._given[:, column] = np.where(info.get(f"_{key}", True), values, np.nan)
        self._remember_keys(info)

    def end_step(self, valid: Array, finished: Array) -> Array:
        """Adds the recorded values to the aggregates, and returns them as `Step.info`."""
        if not self._metrics:
            return self._values
        present = np.isfinite(self._given) & valid[:, None]
        self._counts += present
        for column, how in enumerate(self._metrics.values()):
            rows = present[:, column]
            old, new = self._values[rows, column], self._given[rows, column]
            self._values[rows, column] = _combined(how, old, new, self._counts[rows, column])
        values = self._values.copy()
        self._given[:], self._values[finished], self._counts[finished] = np.nan, np.nan, 0
        self._warn_of_absent_keys(int(finished.sum()))
        return values

    def _remember_keys(self, info: Mapping[str, Any]) -> None:
        if self._metrics and self._episodes < _EPISODES_BEFORE_WARNING:
            self._keys_seen.update(map(str, info))

    def _warn_of_absent_keys(self, finished: int) -> None:
        before, self._episodes = self._episodes, self._episodes + finished
        if before < _EPISODES_BEFORE_WARNING <= self._episodes:
            for key in self._metrics.keys() - self._keys_seen:
                log.warning(
                    "env.metrics: no `info` has had %r yet%s", key, suggest(key, self._keys_seen)
                )


def _combined(how: str, old: Array, new: Array, count: Array) -> Array:
    match how:
        case "max":
            return np.asarray(np.fmax(old, new))
        case "sum":
            return np.asarray(np.nan_to_num(old) + new)
        case "mean":
            return np.asarray((np.nan_to_num(old) * (count - 1) + new) / count)
    return new


def _numbers(key: str, given: Any, shape: tuple[int, ...]) -> Array:
    try:
        return as_array(key, given).astype(np.float64).reshape(shape)  # None becomes NaN.
    except (TypeError, ValueError):
        raise InputError(f"env.metrics: info[{key!r}] should be a number, not {given!r}") from None
