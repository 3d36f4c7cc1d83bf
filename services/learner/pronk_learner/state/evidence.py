"""Decides whether a check's episodes show that a policy has reached its goal.

A run may check many times, so a mean above the goal is not enough: it would come by luck sooner or
later. This is a test by betting (Waudby-Smith and Ramdas 2024). A gambler stakes a share of their
wealth on each return, at odds that are fair if the true mean is just below the goal. Then the
chance of ever multiplying that wealth by K is at most 1 / K, however long the check goes on.

The odds need a lower bound on the returns, for which the lowest one seen has to do.
"""

import math

import numpy as np

from pronk.data.spaces import Array

_FALSE_PASS_CHANCE = 0.05
"""The bound for the whole run. Check k, counted from 1, uses up 1 / (k * (k + 1)) of it."""
_TOLERANCE = 0.02
"""A true mean may be this much below the goal, as a share of the way down to the lowest return.

Without it, nothing could confirm a goal that is the highest possible return.
"""
_STAKES = np.array([0.97, 0.8, 0.4, 0.1])
"""The wealth starts divided equally among these shares. High ones suit a clear pass."""


def missing_episodes(returns: Array, goal: float, lowest: float, check: int) -> float:
    """Estimates how many more returns like these would confirm the goal. 0 means that it passes.

    They are the returns so far of the run's check number `check`, and none is below `lowest`.
    """
    if lowest >= goal:
        return 0
    if returns.mean() < goal:
        return math.inf
    fair = goal - _TOLERANCE * (goal - lowest)
    gains = (returns - fair) / (fair - lowest)
    log_growths = np.log1p(np.outer(_STAKES, gains)).sum(axis=1)
    needed = math.log(len(_STAKES) * check * (check + 1) / _FALSE_PASS_CHANCE)
    if np.logaddexp.reduce(log_growths) >= needed:
        return 0
    best = float(log_growths.max())
    return len(returns) * (needed / best - 1) if best > 0 else math.inf
