"""Tells the user while a run trains that its return is not rising, and what to try."""

import logging

import numpy as np

from pronk.analysis.history import is_above
from pronk.config.algo import ReplayConfig
from pronk.config.run import Config
from pronk.runs.progress import Progress
from pronk.runs.summary import format_return

log = logging.getLogger(__name__)

_FEWEST_EPISODES = 10
_FLAT_SECONDS = 60
_FLAT_UPDATES = 500


class FlatCurveNotice:
    """Warns once for each long stretch in which the return doesn't clearly rise.

    A run that has learned something and has no goal may simply be done, so it gets no warning.
    """

    def __init__(self, config: Config, start: Progress) -> None:
        self._config = config
        self._has_risen = bool(start.env_steps or config.env.curriculum or config.init.run_dir)
        self._has_risen |= bool(config.dataset.path)
        self._last_rise: Progress | None = None
        self._has_warned = False

    def note(self, progress: Progress) -> None:
        returns = np.array(progress.recent_returns)
        if self._config.self_play.enabled or len(returns) < _FEWEST_EPISODES:
            return
        if self._last_rise is None:
            self._last_rise = progress
        elif is_above(returns, np.array(self._last_rise.recent_returns)):
            self._last_rise = progress
            self._has_risen = True
            self._has_warned = False
        elif not self._has_warned and self._is_stuck(self._last_rise, progress):
            self._has_warned = True
            log.warning(
                f"the return has not clearly risen in the last "
                f"{progress.env_steps - self._last_rise.env_steps:,} steps, and is "
                f"{format_return(returns.mean())}. {self._advice(progress)}"
            )

    def _is_stuck(self, since: Progress, now: Progress) -> bool:
        goal = self._config.stop.return_mean
        is_short_of_goal = goal is not None and np.mean(now.recent_returns) < goal
        return bool(
            (is_short_of_goal or not self._has_risen)
            and now.seconds - since.seconds >= _FLAT_SECONDS
            and now.updates - since.updates >= _FLAT_UPDATES
            and now.episodes - since.episodes >= len(now.recent_returns)
            and now.env_steps >= 2 * since.env_steps
        )

    def _advice(self, progress: Progress) -> str:
        replays = isinstance(self._config.algo, ReplayConfig)
        if len({*progress.recent_returns}) == 1:
            more = "algo.noise_hold_steps=32" if replays else "algo.novelty_weight=0.3"
            return (
                "Every episode has that return, so check that the environment gives its reward. "
                f"If that is rare, explore more with {more}, or add an easier env.curriculum."
            )
        memory = "'connectors.observations=[frame_stack]'" if replays else "model.core=gru"
        return (
            "`pronk diagnose` on this run looks for the cause. Otherwise try a third of algo.lr, "
            f"an algo.gamma that suits how late rewards come, or {memory} if the task hides state."
        )
