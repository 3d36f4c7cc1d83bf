"""The score that a run may claim, which decides when it stops and which checkpoint is the best."""

from pronk.config.run import Config
from pronk.runs.progress import Progress

_NOTABLE_GAIN = 0.02
"""A gain counts against a plateau if it is this fraction of all the gain so far."""


class Score:
    """Follows the returns window's score, and keeps its own state in the run's `counts`.

    The window's episodes were played by earlier weights. So a score that meets `stop.return_mean`
    counts only once the present weights have met it too, in a check on new episodes.
    """

    def __init__(
        self, config: Config, goal: float | None, counts: Progress, first: float | None
    ) -> None:
        self._goal, self._check_episodes = goal, config.check_episodes
        self._counts = counts
        self._next_check_at, self._is_check_outdated = 0, False
        counts.score = first
        checked = counts.checked_return_mean
        if (
            first is not None
            and checked is not None
            and counts.checked_env_steps == counts.env_steps
        ):
            counts.score = self._after_check(first, checked)  # The goal may have been raised.
        self.unchecked: float | None = None
        """The score that is waiting for a check. Training pauses while there is one."""

    def restart(self, goal: float | None) -> None:
        """Forgets the scores so far, because the goal or the environments have changed."""
        counts, self._goal = self._counts, goal
        counts.score = counts.score_range = counts.checked_return_mean = None
        counts.checked_env_steps = 0
        self._is_check_outdated = self.unchecked is not None

    def follow(self, score: float | None) -> None:
        if score is None or self._goal is None or score < self._goal or not self._check_episodes:
            self._accept(score)
        elif self._counts.episodes >= self._next_check_at:
            self.unchecked = score

    def record_check(self, return_mean: float | None) -> None:
        """Takes a check's result. If there is none, the window's score has to do."""
        counts, score, self.unchecked = self._counts, self.unchecked, None
        if self._is_check_outdated:
            score, self._is_check_outdated = None, False
        if score is not None and return_mean is not None:
            counts.checked_return_mean, counts.checked_env_steps = return_mean, counts.env_steps
            score = self._after_check(score, return_mean)
        self._accept(score)
        # Checks play at most as many episodes as training does.
        self._next_check_at = counts.episodes + self._check_episodes

    def _after_check(self, score: float, checked: float) -> float:
        """Weights that fail a check are scored by it, so that they don't pass for the best."""
        has_failed = self._check_episodes and self._goal is not None and checked < self._goal
        return min(score, checked) if has_failed else score

    def _accept(self, score: float | None) -> None:
        counts = self._counts
        counts.score = score
        if score is None:
            return
        lowest, record = counts.score_range or (score, score)
        if not counts.score_range or score > record + _NOTABLE_GAIN * (record - lowest):
            record, counts.gain_env_steps = score, counts.env_steps
        counts.score_range = min(lowest, score), record
