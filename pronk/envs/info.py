"""Aggregates the `info` keys listed in `env.metrics` over each episode, and notes `is_success`."""

import logging
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import numpy as np

from pronk.data.spaces import Array
from pronk.data.values import as_array
from pronk.errors import InputError, suggest

log = logging.getLogger(__name__)

_EPISODES_BEFORE_WARNING = 100
_SUCCESS = "is_success"
_SEPARATORS = re.compile("[/.]")

_Reader = Callable[[str, Any, tuple[int, ...]], Array]


def as_info(given: Any) -> dict[str, Any]:
    """Returns what an environment gave as its `info`, where None counts as an empty one."""
    if given is None:
        return {}
    if not hasattr(given, "get"):
        raise InputError(f"the environment's `info` should be a dict, not {reprlib.repr(given)}")
    return cast(dict[str, Any], given)


class InfoStats:
    """Each environment's aggregates for its current episode. Steps that lack a key are skipped."""

    def __init__(self, metrics: Mapping[str, str], envs: int) -> None:
        self._metrics = metrics
        self._given = np.full((envs, len(metrics)), np.nan)
        self._values = self._given.copy()
        self._counts = np.zeros_like(self._given)
        self._successes = np.full((envs, 1), np.nan)
        self._keys_seen: set[str] = set()
        self._episodes = 0

    def restart(self, envs: Array | slice = slice(None)) -> None:
        """Forgets the episodes that are under way."""
        self._given[envs], self._values[envs], self._counts[envs] = np.nan, np.nan, 0

    def note(self, env: int, info: Mapping[str, Any]) -> None:
        """Records one environment's `info` for this step."""
        for column, key in enumerate(self._metrics):
            self._given[env, column] = _numbers(key, _at(info, key)[0], ())
        self._remember_keys(info)

    def note_end(self, env: int, info: Mapping[str, Any]) -> None:
        """Records `is_success` from the last step of one environment's episode."""
        given = info.get(_SUCCESS)
        self._successes[env] = np.nan if given is None else _successes(_SUCCESS, given, ())

    def note_all(self, info: Mapping[str, Any], finished: Array) -> None:
        """Records a vector environment's `info`, with `final_info` for copies that have reset."""
        final_info = info.get("final_info")
        if self._metrics:
            for column, key in enumerate(self._metrics):
                self._given[:, column] = self._column(key, info, final_info, finished, _numbers)
            self._remember_keys(info)
        if final_info is not None or _SUCCESS in info:
            self._successes[:, 0] = self._column(_SUCCESS, info, final_info, finished, _successes)
        else:
            self._successes.fill(np.nan)

    def _column(
        self, key: str, info: Mapping[str, Any], final_info: Any, finished: Array, read: _Reader
    ) -> Array:
        """Returns each copy's value of `key`, or NaN where it gave none."""

        def of_batch(batch: Mapping[str, Any]) -> Array:
            given, present = _at(batch, key)
            if given is None:
                return np.full(finished.shape, np.nan)
            return np.where(present, read(key, given, finished.shape), np.nan)

        if final_info is None:
            return of_batch(info)
        if isinstance(final_info, Mapping):
            self._remember_keys(final_info)
            return np.where(finished, of_batch(final_info), of_batch(info))
        each = [_at(single or {}, key)[0] for single in final_info]  # One dict for each copy.
        return np.where(finished, read(key, each, finished.shape), of_batch(info))

    def end_step(self, valid: Array, finished: Array) -> Array:
        """Adds the recorded values to the aggregates, and returns them as `Step.info`."""
        if not self._metrics:
            return self._successes
        present = np.isfinite(self._given) & valid[:, None]
        self._counts += present
        for column, how in enumerate(self._metrics.values()):
            rows = present[:, column]
            old, new = self._values[rows, column], self._given[rows, column]
            self._values[rows, column] = _combined(how, old, new, self._counts[rows, column])
        values = np.concatenate([self._values, self._successes], axis=1)
        self._given[:], self._values[finished], self._counts[finished] = np.nan, np.nan, 0
        self._warn_of_absent_keys(int(finished.sum()))
        return values

    def _remember_keys(self, info: Mapping[str, Any]) -> None:
        if self._metrics and self._episodes < _EPISODES_BEFORE_WARNING:
            self._keys_seen.update(_paths(info))

    def _warn_of_absent_keys(self, finished: int) -> None:
        before, self._episodes = self._episodes, self._episodes + finished
        if before < _EPISODES_BEFORE_WARNING <= self._episodes:
            seen = {_SEPARATORS.sub("/", key) for key in self._keys_seen}
            for key in (key for key in self._metrics if _SEPARATORS.sub("/", key) not in seen):
                log.warning(
                    "env.metrics: no `info` has had %r yet%s", key, suggest(key, self._keys_seen)
                )


def _at(info: Mapping[str, Any], key: str) -> tuple[Any, Any]:
    """Looks up a key, or else a path like `stats/speed` or `stats.speed`. None means missing.

    The second result is the `_key` entry by which a vector environment marks who gave the key.
    """
    if key in info:
        return info[key], info.get(f"_{key}", True)
    for separator in _SEPARATORS.finditer(key):
        if isinstance(inner := info.get(key[: separator.start()]), Mapping):
            return _at(inner, key[separator.end() :])
    return None, False


def _paths(info: Mapping[str, Any], depth: int = 8) -> Iterator[str]:
    for key, value in info.items():
        yield str(key)
        if isinstance(value, Mapping) and depth:
            yield from (f"{key}/{inner}" for inner in _paths(value, depth - 1))


def _successes(key: str, given: Any, shape: tuple[int, ...]) -> Array:
    """Returns 1 or 0, or NaN for what isn't a number. No setting asks for it, so it never fails."""
    try:
        numbers = _numbers(key, given, shape)
    except InputError:
        return np.full(shape, np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers > 0)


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
