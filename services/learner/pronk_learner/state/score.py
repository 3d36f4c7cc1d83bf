"""The score that a run may claim, which decides when it stops and which checkpoint is the best."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from pronk.config.run import OVERALL, Config
from pronk.data.spaces import Array
from pronk.runs.progress import Progress
from pronk_learner.state.evidence import missing_episodes

Scores = Mapping[str, float]
"""A figure under `OVERALL`, and with several tasks one under each task's name.

Each of the `constraints` adds one through `cost_scores`.
"""
Range = tuple[float, float]
Value = TypeVar("Value", float, Array)

_COST = "constraints."
_NOTABLE_GAIN = 0.02
"""A gain counts against a plateau if it is this fraction of all the gain so far."""
_ROUNDS_ALWAYS_AFFORDABLE = 3
_MOST_GROWTH = 2
"""A round has at most this many times the episodes before it, whose promise may have been luck."""


def cost_scores(costs: Mapping[str, Value]) -> dict[str, Value]:
    """Returns costs or their limits as scores, which are better when they are higher."""
    return {_COST + key: -x for key, x in costs.items()}


class Score:
    """Follows the returns window's scores, and keeps its own state in the run's `counts`.

    The window's episodes were played by earlier weights. So scores that meet the goals count only
    once the present weights have met them too, in a check on new episodes.
    """

    def __init__(
        self, config: Config, goals: Scores, counts: Progress, first: Scores | None
    ) -> None:
        self._limits = cost_scores(config.constraints)
        self._goals = {**goals, **self._limits} if goals else {}
        self._is_by_evaluation = config.is_scored_by_evaluation
        self._check_episodes = config.check_episodes
        self._tasks = config.env.task_names
        self._counts = counts
        self._next_check_at = 0
        self._rounds: list[Array] = []
        self._costs: list[Mapping[str, Array]] = []
        self._usual: Scores = {}
        self._is_check_outdated = False
        self.unchecked: Scores | None = None
        """The scores that are waiting for a check. Training pauses while there are any."""
        self.round_episodes = self._check_episodes
        """The fewest episodes that the check's next round should have."""
        checked = counts.checked_return_mean
        if first and checked is not None and counts.checked_env_steps == counts.env_steps:
            first = self._after_check(first, {OVERALL: checked})  # The goal may have been raised.
        counts.score = first[OVERALL] if first and self._is_within_limits(first) else None
        is_doubted = counts.checked_failures and self._check_episodes
        self.is_reached = self._meets_goals(first) and not is_doubted

    def restart(self, goals: Scores) -> None:
        """Forgets the scores so far, because the goals or the environments have changed."""
        self._goals = {**goals, **self._limits} if goals else {}
        self._counts.forget_scores()
        self._is_check_outdated = self.unchecked is not None
        self.is_reached = False

    def follow(self, scores: Scores | None, usual: Scores) -> None:
        """`usual` has the same scores without rare disasters, where it is known."""
        self._usual = usual
        is_met = self._meets_goals(scores)
        if not (is_met and self._check_episodes):
            self._accept(scores, is_reached=is_met)
        elif self._is_by_evaluation or self._counts.episodes >= self._next_check_at:
            self.unchecked = scores

    def record_round(
        self,
        returns: Array | None,
        lowest: Scores,
        episode_steps: float,
        costs: Mapping[str, Array] = {},
    ) -> None:
        """Takes one round of a check, whose `returns` [tasks, N] are None if it was spoiled.

        `lowest` has the window's lowest scores, and `episode_steps` is its mean length. `costs` has
        each constraint's [N]. If `unchecked` is still set afterwards, the check needs more rounds.
        """
        scores = self.unchecked
        assert scores
        if self._is_check_outdated:
            self._accept(None, is_reached=False)
        elif returns is not None:
            self._rounds.append(returns)
            self._costs.append(cost_scores(costs))
            missing, checked = self._weigh(lowest)
            if missing and self._played + missing <= self._affordable_episodes(episode_steps):
                wanted = min(math.ceil(missing), _MOST_GROWTH * self._played)
                self.round_episodes = max(self._check_episodes, wanted)
                return
            scores = self._after_check(scores, checked)
            self._conclude(scores, checked, has_passed=not missing)
        else:  # With nothing against them, the window's scores have to do.
            is_doubted = self._rounds or self._counts.checked_failures or self._limits
            self._accept(scores, is_reached=not is_doubted)
        # Checks play at most as many episodes as training does.
        self._next_check_at = self._counts.episodes + max(self._check_episodes, self._played)
        self._rounds = []
        self._costs = []
        self.round_episodes = self._check_episodes
        self._is_check_outdated = False
        self.unchecked = None

    @property
    def _played(self) -> int:
        return sum(x.size for x in self._rounds)

    def _affordable_episodes(self, episode_steps: float) -> float:
        """A check may take as many steps as training has, since a later one would start afresh."""
        by_steps = self._counts.env_steps / max(episode_steps, 1)
        return max(by_steps, _ROUNDS_ALWAYS_AFFORDABLE * self._check_episodes)

    def _weigh(self, lowest_in_window: Scores) -> tuple[float, Scores]:
        """Returns how many more episodes the goals seem to need, and the mean returns so far."""
        counts = self._counts
        by_task = np.concatenate(self._rounds, axis=1)
        returns = dict(zip(self._tasks, by_task, strict=False)) | {OVERALL: by_task.mean(axis=0)}
        returns |= {name: np.concatenate([x[name] for x in self._costs]) for name in self._limits}
        earlier = counts.checked_lowest
        counts.checked_lowest = {
            name: float(min(x.min(), lowest_in_window.get(name, np.inf), earlier.get(name, np.inf)))
            for name, x in returns.items()
        }
        check = counts.checked_failures + 1
        missing_in_each_task = max(
            missing_episodes(returns[name], goal, counts.checked_lowest[name], check)
            for name, goal in self._goals.items()
        )
        means = {name: float(x.mean()) for name, x in returns.items()}
        return len(by_task) * missing_in_each_task, means

    def _conclude(self, scores: Scores, checked: Scores, *, has_passed: bool) -> None:
        counts = self._counts
        counts.checked_return_mean = checked[OVERALL]
        counts.checked_costs = {name.removeprefix(_COST): -checked[name] for name in self._limits}
        counts.checked_env_steps = counts.env_steps
        counts.checked_failures = 0 if has_passed else counts.checked_failures + 1
        self._accept(scores, is_reached=has_passed)

    def _meets_goals(self, scores: Scores | None) -> bool:
        if not (scores and self._goals):
            return False
        return all(scores.get(name, -np.inf) >= goal for name, goal in self._goals.items())

    def _is_within_limits(self, scores: Scores) -> bool:
        return all(scores.get(name, -np.inf) >= limit for name, limit in self._limits.items())

    def _after_check(self, scores: Scores, checked: Scores) -> Scores:
        """Weights that fall short in a check are scored by it, so they don't pass for the best."""
        goals = self._goals if self._check_episodes else {}
        if all(checked.get(name, np.inf) >= goal for name, goal in goals.items()):
            return scores
        return {name: min(x, checked.get(name, x)) for name, x in scores.items()}

    def _accept(self, scores: Scores | None, *, is_reached: bool) -> None:
        counts = self._counts
        self.is_reached = is_reached
        if scores and not self._is_within_limits(scores):
            scores = None
        counts.score = scores[OVERALL] if scores else None
        counts.task_scores = {name: scores[name] for name in self._tasks} if scores else {}
        if not scores:
            return
        # A run has reached a plateau only once every one of its tasks has.
        ranges = counts.task_score_ranges
        counts.task_score_ranges = {
            name: self._widened(ranges.get(name), scores, name) for name in self._tasks
        }
        counts.score_range = self._widened(counts.score_range, scores, OVERALL)

    def _widened(self, known: Range | None, scores: Scores, name: str) -> Range:
        """Returns the lowest score and the record, and notes the step of a notable gain."""
        score = scores[name]
        usual = max(score, self._usual.get(name, score))
        lowest, record = known or (usual, score)
        if not known or score > record + _NOTABLE_GAIN * max(record - lowest, 0):
            record = score
            self._counts.gain_env_steps = self._counts.env_steps
        return min(lowest, usual), record
