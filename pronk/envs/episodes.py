"""Sums steps into episodes."""

from typing import NamedTuple

import numpy as np

from pronk.data.spaces import Array


class Episode(NamedTuple):
    """A finished episode, as the team that is being trained or evaluated sees it."""

    env: int
    """The index of its environment or game."""
    own_return: float
    """With several agents, the mean return of the team's own."""
    length: int
    """With several agents, the most actions that any one of them took."""
    info: Array
    """As in `Step.info`."""
    is_cut: bool
    """Whether it was cut off at an evaluation's limit."""
    agent_returns: Array = np.zeros(0)
    """[agents]: the sum of each agent's rewards in a game, or NaN if it took no part."""
    own_returns: Array = np.zeros(0)
    """[agents]: the same, with NaN for the opponent's agents too."""
    opponent: str = ""
    """The opponent's name, or "" if the team played every side."""
    outcome: int = 0
    """1 if `own_return` is above that of each other side, -1 if it is below one, or else 0."""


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

    def add(
        self,
        rewards: Array,
        valid: Array,
        finished: Array,
        info: Array,
        abandoned: Array | None = None,
    ) -> Finished:
        """Adds steps, as arrays of shape [T, N, ...], and returns the episodes that they end.

        It leaves out those of the `finished` that were `abandoned`.
        """
        gains = np.stack([np.where(valid, rewards, 0.0), valid], axis=-1)
        totals = self._running + gains.cumsum(axis=0)

        # An episode's sum is the cumulative total at its end, minus that at the previous end.
        envs, times = np.nonzero(finished.T)
        at_ends = totals[times, envs]
        follows = np.flatnonzero(envs[1:] == envs[:-1]) + 1
        episodes = at_ends.copy()
        episodes[follows] -= at_ends[follows - 1]

        last = _last_of_each(envs)
        self._running = totals[-1]
        self._running[envs[last]] -= at_ends[last]
        counts = ~self._is_disregarded[envs]
        counts[follows], self._is_disregarded[envs] = True, False
        is_whole = np.ones_like(counts) if abandoned is None else ~abandoned[times, envs]
        latest = np.flatnonzero(is_whole)[_last_of_each(envs[is_whole])]
        self._latest_returns[envs[latest]] = np.where(counts[latest], episodes[latest, 0], np.nan)
        counts &= is_whole
        order = np.argsort(times, kind="stable")
        order = order[counts[order]]
        returns, lengths = episodes[order].T
        return Finished(envs[order], returns, lengths.astype(np.int64), info[times, envs][order])

    @property
    def latest_return_mean(self) -> float | None:
        """The mean of each environment's latest return, or None until all have one."""
        mean = float(self._latest_returns.mean())
        return None if np.isnan(mean) else mean


def _last_of_each(envs: Array) -> Array:
    """Returns the place at which each environment is last, in a sorted array of their indexes."""
    return np.flatnonzero(np.diff(envs, append=-1))
