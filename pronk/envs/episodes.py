"""Sums steps into episodes."""

from typing import NamedTuple

import numpy as np

from pronk.data.spaces import Array


class Finished(NamedTuple):
    """Episodes in the order that they ended, each with the index of its environment."""

    envs: Array
    returns: Array
    lengths: Array
    info: Array
    """[episodes, K + 1]: the values of `env.metrics`, and then `is_success`. NaN means none."""


class EpisodeStats:
    """The returns and lengths of N environments' episodes, counted from their first steps."""

    def __init__(self, envs: int) -> None:
        self._running, self._is_disregarded = np.zeros((envs, 2)), np.zeros(envs, bool)
        self._latest_returns = np.full(envs, np.nan)

    def disregard_running(self) -> None:
        """Leaves the episodes that are under way out of `add`, and forgets the latest returns."""
        self._is_disregarded[:], self._latest_returns[:] = True, np.nan

    def add(self, rewards: Array, valid: Array, finished: Array, info: Array) -> Finished:
        """Adds steps, as arrays of shape [T, N, ...], and returns the episodes that they end."""
        gains = np.stack([np.where(valid, rewards, 0.0), valid], axis=-1)
        totals = self._running + gains.cumsum(axis=0)

        # An episode's sum is the cumulative total at its end, minus that at the previous end.
        envs, times = np.nonzero(finished.T)
        at_ends = totals[times, envs]
        follows = np.flatnonzero(envs[1:] == envs[:-1]) + 1
        episodes = at_ends.copy()
        episodes[follows] -= at_ends[follows - 1]

        last = np.flatnonzero(np.diff(envs, append=-1))
        self._running = totals[-1]
        self._running[envs[last]] -= at_ends[last]
        counts = ~self._is_disregarded[envs]
        counts[follows], self._is_disregarded[envs] = True, False
        self._latest_returns[envs[last]] = np.where(counts[last], episodes[last, 0], np.nan)
        order = np.argsort(times, kind="stable")
        order = order[counts[order]]
        returns, lengths = episodes[order].T
        return Finished(envs[order], returns, lengths.astype(np.int64), info[times, envs][order])

    @property
    def latest_return_mean(self) -> float | None:
        """The mean of each environment's latest return, or None until all have one."""
        mean = float(self._latest_returns.mean())
        return None if np.isnan(mean) else mean
