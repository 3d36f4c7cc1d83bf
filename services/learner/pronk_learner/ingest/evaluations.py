"""Evaluation during training: a job for one actor, and when a checkpoint becomes one."""

import logging
import math
import threading
from collections.abc import Mapping, Sequence
from statistics import mean

import numpy as np

from pronk.config.run import EvaluationConfig
from pronk.runs.progress import EvaluationResult
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.registry import RegisteredActor
from pronk_learner.state import clock
from pronk_learner.state.events import CheckpointEvaluated
from pronk_learner.state.intervals import passes_multiple

log = logging.getLogger(__name__)

_MAX_LOST_EVALUATORS = 3


class EvaluationJob:
    """Weights for one actor to play: those of a checkpoint, or a share of a goal check.

    It belongs to `actor`, or else to the first to ask, for as long as that actor stays connected.
    """

    def __init__(
        self,
        name: str,
        weights: bytes,
        episodes: int,
        timeout_seconds: float | None,
        actor: RegisteredActor | None = None,
        tasks: Sequence[str] = (),
        limits: Mapping[str, float] = {},
    ) -> None:
        """`limits` are the run's `constraints`."""
        self.name = name
        self.weights = weights
        self.actor = actor
        self.result: EvaluationResult | None = None
        self.costs = np.zeros((episodes, len(limits)))
        """The total costs of each episode of the result."""
        self.is_dropped = False
        self._limits = limits
        self._episodes = episodes
        self._tasks = tasks
        self._timeout_seconds = timeout_seconds
        self._begun_at = clock.now()
        self._lost_actors = 0

    def offer_to(self, actor: RegisteredActor) -> bool:
        """Returns whether this actor should play the job. A job that keeps failing is dropped."""
        if self.result or self.is_dropped:
            return False
        if self.actor is None:
            self.actor = actor
        elif not (self.actor.streams or self.actor.is_registering):
            self._lost_actors += 1
            self.actor = actor
        if cause := self._cause_to_drop():
            log.warning("dropping the evaluation of checkpoint %s: %s", self.name, cause)
            self.is_dropped = True
        return self.is_for(actor, self.name)

    def is_for(self, actor: RegisteredActor | None, name: str) -> bool:
        """Whether the job has that name, and the actor may fetch its weights and report on it."""
        is_theirs = actor is not None and actor is self.actor
        return is_theirs and name == self.name and not self.is_dropped

    def report(
        self, returns: Sequence[float], cut_episodes: int = 0, costs: Sequence[float] = ()
    ) -> None:
        if len(returns) != self._episodes or not all(map(math.isfinite, returns)):
            raise MalformedError(f"returns: should be {self._episodes} finite numbers")
        if len(costs) != self.costs.size or not all(map(math.isfinite, costs)):
            raise MalformedError(f"costs: should be {self.costs.size} finite numbers")
        self.costs[:] = np.reshape(costs, self.costs.shape)
        cost_means = self.costs.mean(axis=0)
        # Of many evaluations, some would be within a limit by luck alone.
        errors = self.costs.std(axis=0) / math.sqrt(max(self._episodes - 1, 1))
        by_task = np.reshape(returns, (len(self._tasks) or 1, -1)).tolist()
        self.result = EvaluationResult(
            return_mean=mean(returns),
            returns=list(returns),
            task_return_means=dict(zip(self._tasks, map(mean, by_task), strict=False)),
            cut_episodes=cut_episodes,
            cost_means=dict(zip(self._limits, cost_means.tolist(), strict=True)),
            is_within_limits=bool((cost_means + errors <= [*self._limits.values()]).all()),
        )

    def _cause_to_drop(self) -> str | None:
        if self._lost_actors >= _MAX_LOST_EVALUATORS:
            return f"{_MAX_LOST_EVALUATORS} actors have gone while evaluating it; see pronk status"
        if _has_passed(self._timeout_seconds, self._begun_at):
            return (
                f"it took over {self._timeout_seconds:g} seconds; check that its episodes end, and "
                "see evaluation.timeout_seconds"
            )
        return None


class Evaluations:
    """Passes one checkpoint at a time from the checkpointer to an actor, and the result back.

    Each job goes to the actor that had the last one, because that actor has the environments.
    """

    def __init__(
        self,
        config: EvaluationConfig,
        env_steps: int = 0,
        tasks: Sequence[str] = (),
        limits: Mapping[str, float] = {},
    ) -> None:
        self.job: EvaluationJob | None = None
        self.is_last = False
        """Whether the job is for the checkpoint that the run has finished with."""
        self._config = config
        self._tasks = tasks
        self._limits = limits
        self._training_return: float | None = None
        self._lock = threading.Lock()
        self._evaluator: RegisteredActor | None = None
        self._begun_at = clock.now()
        self._begun_at_steps = self._job_steps = env_steps

    @property
    def candidate(self) -> str:
        """The name of the checkpoint under evaluation, which must not be pruned, or ""."""
        job = self.job
        return job.name if job else ""

    def is_due(self, env_steps: int) -> bool:
        return not self.job and (
            _has_passed(self._config.every_seconds, self._begun_at)
            or passes_multiple(self._begun_at_steps, env_steps, self._config.every_steps)
        )

    def begin(self, env_steps: int) -> bool:
        """Starts an evaluation if one is due. If it returns True, `offer` the next checkpoint."""
        if not self.is_due(env_steps):
            return False
        self._begun_at = clock.now()
        self._begun_at_steps = env_steps
        return True

    def offer(
        self,
        name: str,
        env_steps: int,
        weights: bytes,
        training_return: float | None = None,
        *,
        is_last: bool = False,
    ) -> None:
        """Makes a saved checkpoint available for an actor to evaluate, in place of any other."""
        rules = self._config
        with self._lock:
            self._job_steps = env_steps
            self._training_return = training_return
            self.job = EvaluationJob(
                name,
                weights,
                rules.episodes,
                rules.timeout_seconds,
                self._evaluator,
                self._tasks,
                self._limits,
            )
            self.is_last = is_last

    def task_for(self, actor: RegisteredActor) -> str:
        """Returns the name of the checkpoint that this actor should evaluate, or ""."""
        with self._lock:
            job = self.job
            if not job:
                return ""
            is_theirs = job.offer_to(actor)
            self._evaluator = job.actor
            if job.is_dropped:
                self.job = None
            return job.name if is_theirs else ""

    def collect(self) -> CheckpointEvaluated | None:
        """Removes and returns the finished evaluation, if any, so that the next can start."""
        with self._lock:
            job = self.job
            if not (job and job.result):
                return None
            self.job = None
            return CheckpointEvaluated(job.name, self._job_steps, job.result, self._training_return)


def _has_passed(seconds: float | None, since: float) -> bool:
    return clock.now() >= since + (seconds or math.inf)
