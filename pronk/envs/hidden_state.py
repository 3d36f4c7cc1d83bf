"""Tests whether a task hides part of its state, so that a policy would need memory.

A kernel regression predicts each step's reward, and the change in each number of its observation,
from the present observation and action. In a task that hides nothing, what it leaves unexplained
can't be predicted from the episode's past either. So each summary of the past is tried in turn: an
earlier step, the first observation, and the sum of the steps so far.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pronk.data.nesting import Parts
from pronk.data.spaces import Array, Leaf, is_choice, value_range, width_of
from pronk.envs.interface import Step

MOST_INPUTS = 128
"""A few hundred steps can't show anything about an observation and action with more numbers."""
FEWEST_STEPS = 128

_MOST_LAG = 64
_RIDGE = 1e-3
_STEPS_PER_FEATURE = 4
_UNEXPLAINED = 0.05
_FEWEST_ERRORS = 40


class Gain(NamedTuple):
    subject: str
    """`reward` or `observation`."""
    fraction: float
    """How much of the error without the past is explained by it."""
    steps_back: int
    """How long ago the information that explains it was seen, at most."""


class Log:
    """The steps of the first of a batch of environments, from an episode's start, as numbers."""

    def __init__(
        self, observations: Mapping[str, Leaf], actions: Mapping[str, Leaf], first: Parts
    ) -> None:
        self._observation_leaves = observations
        self._action_leaves = actions
        self.observations = [_encoded(observations, first)]
        self.actions: list[Array] = []
        self.outcomes: list[tuple[float, bool, bool]] = []

    def add(self, actions: Parts, step: Step, observations: Parts) -> None:
        """`observations` are the step's, after any connectors."""
        self.observations.append(_encoded(self._observation_leaves, observations))
        self.actions.append(_encoded(self._action_leaves, actions))
        self.outcomes.append((step.rewards[0], step.reset[0], step.valid[0]))


def can_be_tested(observations: Mapping[str, Leaf], actions: Mapping[str, Leaf]) -> bool:
    return sum(map(width_of, [*observations.values(), *actions.values()])) <= MOST_INPUTS


def gain_from_history(log: Log, least: float = 0.9) -> Gain | None:
    """Returns what the past helps most to predict, if it explains at least that fraction."""
    gains = _gains(log)
    strong = [x for x in gains if x.fraction >= least]
    return max(strong, key=lambda x: x.fraction, default=None)


def _gains(log: Log) -> Iterator[Gain]:
    observations = np.array(log.observations)
    actions = np.array(log.actions)
    rewards, resets, valid = np.array(log.outcomes).T
    is_usable = (valid > 0) & (resets == 0)
    outcomes = np.column_stack([rewards, np.diff(observations, axis=0)])
    if is_usable.sum() < FEWEST_STEPS or not np.isfinite(outcomes).all():
        return
    present = np.column_stack([observations[:-1], actions])
    residuals_of = _residual_maker(_standardized(present[is_usable]))
    errors = residuals_of @ _standardized(outcomes[is_usable])
    unexplained = np.flatnonzero(_is_often_wrong(errors))
    if not len(unexplained):
        return
    choices = _standardized(actions[is_usable])
    for steps_back, summary in _summaries(observations[:-1], actions, resets > 0):
        features = _with_products(_standardized(summary[is_usable]), choices)
        fractions = _held_out_fractions(residuals_of @ features, errors[:, unexplained])
        subject = "observation" if unexplained[fractions.argmax()] else "reward"
        yield Gain(subject, float(fractions.max()), steps_back)


def _encoded(leaves: Mapping[str, Leaf], parts: Parts) -> Array:
    """Returns the first environment's numbers, with each choice as a one-hot."""
    pieces = []
    for name, leaf in leaves.items():
        values = parts[name][0].ravel()
        if is_choice(leaf):
            starts, counts = (x.ravel() for x in value_range(leaf))
            places = counts.cumsum() - counts + values - starts
            values = np.bincount(places, minlength=counts.sum())
        pieces.append(values)
    return np.concatenate(pieces, dtype=np.float64)


def _standardized(values: Array) -> Array:
    """Columns that don't vary become zeros."""
    centred: Array = values - values.mean(axis=0)
    deviations = centred.std(axis=0)
    return centred / np.where(deviations > 1e-9, deviations, np.inf)


def _residual_maker(inputs: Array) -> Array:
    """Returns the matrix that turns targets into the errors of leave-one-out predictions."""
    products = inputs @ inputs.T / inputs.shape[1]
    kernel = 100 * (1 + products) + (1 + products) ** 3
    inverse = np.linalg.inv(kernel + _RIDGE * len(inputs) * np.eye(len(inputs)))
    maker: Array = inverse / inverse.diagonal()[:, None]
    return maker


def _is_often_wrong(errors: Array) -> Array:
    """Returns which columns have large errors on many steps. A few can be fitted by chance."""
    squares = errors**2
    is_spread = squares.sum(axis=0) ** 2 > _FEWEST_ERRORS * np.sum(squares**2, axis=0)
    is_wrong: Array = is_spread & (squares.mean(axis=0) > _UNEXPLAINED)
    return is_wrong


def _summaries(observations: Array, actions: Array, resets: Array) -> Iterator[tuple[int, Array]]:
    """Yields summaries [T, F] of each step's past within its episode, and how far they reach."""
    times = np.arange(len(resets))
    starts = np.maximum.accumulate(np.append(0, (times + 1) * resets)[:-1])
    ages = times - starts
    steps = np.column_stack([observations, actions])
    for lag in range(1, min(ages.max(), _MOST_LAG) + 1):
        earlier = np.roll(steps, lag, axis=0)
        if lag == 1:  # As a difference, the small change that shows a speed has its own scale.
            earlier[:, : observations.shape[1]] -= observations
        yield lag, earlier * (ages >= lag)[:, None]
    yield int(ages.max()), observations[starts]
    totals = steps.cumsum(axis=0) - steps
    yield int(ages.max()), totals - totals[starts]


def _with_products(past: Array, actions: Array) -> Array:
    """Adds the products with the action, since the past may decide which action is rewarded."""
    if past.shape[1] * (1 + actions.shape[1]) * _STEPS_PER_FEATURE > len(past):
        return past
    products = past[:, :, None] * actions[:, None, :]
    return np.column_stack([past, products.reshape(len(past), -1)])


def _held_out_fractions(features: Array, errors: Array) -> Array:
    """Returns how much of each column of `errors` a linear fit explains on steps that it lacks."""
    gram = features.T @ features + _RIDGE * len(features) * np.eye(features.shape[1])
    solved = np.linalg.solve(gram, features.T)
    leverages = np.sum(features * solved.T, axis=1, keepdims=True)
    left = (errors - features @ (solved @ errors)) / (1 - leverages)
    fractions: Array = 1 - np.sum(left**2, axis=0) / np.sum(errors**2, axis=0)
    return fractions
