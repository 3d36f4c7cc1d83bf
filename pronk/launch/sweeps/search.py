"""A search, in which Optuna chooses the settings and stops poor runs early.

This module needs the `search` extra. The study is in memory, and is rebuilt from the members.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from pronk.analysis.curves import main_metric_of, read_curve
from pronk.errors import InputError
from pronk.launch.sweeps.members import Member, Sweep
from pronk.launch.sweeps.space import Choices, Range, Space

STAGES = 10
"""A run's return is compared with the others' at each of this many parts of its steps."""
_STAGES_BEFORE_PRUNING = 3
_TRIALS_BEFORE_PRUNING = 3


class Search:
    """TPE chooses, and a run stops once its best return is below the median of finished runs."""

    def __init__(
        self, space: Space, folder: Path, first_seed: int, trials: int, steps: int
    ) -> None:
        self.size, self._steps, self._first_seed = trials, steps, first_seed
        self._space, self._folder = space, folder
        self._distributions = {key: _distribution(values) for key, values in space.items()}
        self._running: dict[str, optuna.Trial] = {}
        self._study: optuna.Study | None = None

    def advance(self, sweep: Sweep, room: int) -> None:
        study = self._study = self._study or self._rebuilt(sweep)
        for member in [x for x in sweep.members if x.name in self._running]:
            self._follow(study, member)
        waiting = len(sweep.in_state("waiting"))
        for _ in range(min(room - waiting, self.size - len(sweep.members))):
            trial = study.ask(self._distributions)
            settings = {key: self._setting(key, value) for key, value in trial.params.items()}
            member = sweep.add(settings | {"seed": self._first_seed + len(sweep.members)})
            self._running[member.name] = trial

    def _rebuilt(self, sweep: Sweep) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=min(10, max(4, self.size // 3)),
            seed=(self._first_seed + len(sweep.members)) % 2**32,
        )
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING)
        study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        for member in sweep.members:
            study.enqueue_trial({key: self._parameter(key, member) for key in self._space})
            self._running[member.name] = study.ask(self._distributions)
        return study

    def _follow(self, study: optuna.Study, member: Member) -> None:
        """Reports a member's progress, and tells the study if it has ended or has to."""
        trial = self._running[member.name]
        reported = study.get_trials(deepcopy=False)[trial.number].intermediate_values
        for stage, value in self._returns(member).items():
            if stage not in reported:
                trial.report(value, stage)
        if member.state == "waiting":
            if not trial.should_prune():
                return
            member.state = "pruned"
        del self._running[member.name]
        if member.state == "done" and member.return_mean is not None:
            # Runs that reach the goal all end near it, so the sooner get a bonus.
            unused = member.has_reached_goal * max(0, 1 - member.env_steps / self._steps)
            study.tell(trial, member.return_mean + unused * max(abs(member.return_mean), 1))
        else:
            study.tell(
                trial, state=TrialState.PRUNED if member.state == "pruned" else TrialState.FAIL
            )

    def _returns(self, member: Member) -> dict[int, float]:
        """Returns the mean return at each stage so far. One that ended early keeps its last."""
        with suppress(InputError):  # It may have no return yet.
            run = str(self._folder / member.name)
            _, axes, values = read_curve(run, main_metric_of(run))
            steps = axes["env_steps"]
            last = self._steps if member.state == "done" else steps[-1]
            marks = {stage: stage * self._steps // STAGES for stage in range(1, STAGES)}
            return {
                stage: float(np.interp(mark, steps, values))
                for stage, mark in marks.items()
                if steps[0] <= mark <= last
            }
        return {}

    def _setting(self, key: str, parameter: Any) -> Any:
        values = self._space[key]
        return (
            values.values[parameter] if isinstance(values, Choices) else values.rounded(parameter)
        )

    def _parameter(self, key: str, member: Member) -> Any:
        values, setting = self._space[key], member.settings[key]
        return values.values.index(setting) if isinstance(values, Choices) else setting


def _distribution(values: Choices | Range) -> BaseDistribution:
    """Choices go by their indexes, since Optuna takes no lists."""
    if isinstance(values, Choices):
        return CategoricalDistribution(range(len(values.values)))
    if values.is_whole:
        return IntDistribution(int(values.low), int(values.high), log=values.is_log)
    return FloatDistribution(values.low, values.high, log=values.is_log)
