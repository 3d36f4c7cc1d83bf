"""Evaluation during training: the checkpoint being evaluated, its actor, and the result."""

import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from pronk.config.run import EvaluationConfig
from pronk.runs.progress import EvaluationResult
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.registry import RegisteredActor
from pronk_learner.state import clock
from pronk_learner.state.events import CheckpointEvaluated
from pronk_learner.state.intervals import passes_multiple

log = logging.getLogger(__name__)

_MAX_LOST_EVALUATORS = 3


@dataclass
class _Candidate:
    """The checkpoint that is being evaluated."""

    name: str
    env_steps: int
    weights: bytes
    lost_evaluators: int = 0
    result: EvaluationResult | None = None


class Evaluations:
    """Passes one checkpoint at a time from the checkpointer to an actor, and the result back."""

    def __init__(self, config: EvaluationConfig, env_steps: int = 0) -> None:
        self._config, self._begun_at_steps = config, env_steps
        self._lock = threading.Lock()
        self._candidate: _Candidate | None = None
        self._evaluator: RegisteredActor | None = None
        self._begun_at = self._offered_at = clock.now()

    @property
    def candidate(self) -> str:
        """The name of the checkpoint under evaluation, which must not be pruned, or ""."""
        return candidate.name if (candidate := self._candidate) else ""

    def is_due(self, env_steps: int) -> bool:
        return not self._candidate and (
            _has_passed(self._config.every_seconds, self._begun_at)
            or passes_multiple(self._begun_at_steps, env_steps, self._config.every_steps)
        )

    def begin(self, env_steps: int) -> bool:
        """Starts an evaluation if one is due. If it returns True, `offer` the next checkpoint."""
        if is_due := self.is_due(env_steps):
            self._begun_at, self._begun_at_steps = clock.now(), env_steps
        return is_due

    def offer(self, name: str, env_steps: int, weights: bytes) -> None:
        """Makes a saved checkpoint available for an actor to evaluate."""
        with self._lock:
            self._candidate, self._offered_at = _Candidate(name, env_steps, weights), clock.now()

    def task_for(self, actor: RegisteredActor) -> str:
        """Returns the name of the checkpoint that this actor should evaluate, or "".

        The first actor to ask does all evaluations for as long as it stays connected.
        """
        with self._lock:
            if not (candidate := self._candidate) or candidate.result:
                return ""
            evaluator = self._evaluator
            if not (evaluator and (evaluator.streams or evaluator.is_registering)):
                candidate.lost_evaluators += evaluator is not None
                self._evaluator = actor
            if cause := self._cause_to_drop(candidate):
                log.warning("dropping the evaluation of checkpoint %s: %s", candidate.name, cause)
                self._candidate = None
            return self.candidate if self._evaluator is actor else ""

    def weights_for(self, actor: RegisteredActor | None, name: str) -> bytes | None:
        candidate = self._assigned_to(actor, name)
        return candidate.weights if candidate else None

    def report(self, actor: RegisteredActor | None, name: str, returns: Sequence[float]) -> bool:
        """Records an actor's returns. Returns False if it wasn't asked to evaluate `name`."""
        if not (candidate := self._assigned_to(actor, name)):
            return False
        if len(returns) != self._config.episodes or not all(map(math.isfinite, returns)):
            raise MalformedError(f"returns: should be {self._config.episodes} finite numbers")
        candidate.result = EvaluationResult(return_mean=mean(returns), returns=list(returns))
        return True

    def collect(self) -> CheckpointEvaluated | None:
        """Removes and returns the finished evaluation, if any, so that the next can start."""
        with self._lock:
            if not ((candidate := self._candidate) and candidate.result):
                return None
            self._candidate = None
            return CheckpointEvaluated(candidate.name, candidate.env_steps, candidate.result)

    def _assigned_to(self, actor: RegisteredActor | None, name: str) -> _Candidate | None:
        candidate = self._candidate
        is_assigned = actor and actor is self._evaluator and candidate and candidate.name == name
        return candidate if is_assigned else None

    def _cause_to_drop(self, candidate: _Candidate) -> str | None:
        if candidate.lost_evaluators >= _MAX_LOST_EVALUATORS:
            return f"{_MAX_LOST_EVALUATORS} actors have gone while evaluating it; see pronk status"
        if _has_passed(seconds := self._config.timeout_seconds, self._offered_at):
            return (
                f"it took over {seconds:g} seconds; check that its episodes end, and see "
                "evaluation.timeout_seconds"
            )
        return None


def _has_passed(seconds: float | None, since: float) -> bool:
    return clock.now() >= since + (seconds or math.inf)
