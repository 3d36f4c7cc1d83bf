"""Evaluation during training: which checkpoint is being played, by whom, and what came of it."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from pronk.config.run import EvaluationConfig
from pronk.runs.progress import Evaluation
from pronk.wire.tensors import MalformedError
from pronk_learner.roster import Member


@dataclass
class _Candidate:
    name: str
    env_steps: int
    weights: bytes
    player: Member | None = None
    outcome: Evaluation | None = None


class Evaluations:
    """One checkpoint at a time goes from the checkpointer, by way of one actor, back to it."""

    def __init__(self, config: EvaluationConfig) -> None:
        self.line: dict[str, float] = {}
        """What the latest one adds to each metrics line."""
        self._config = config
        self._lock = threading.Lock()
        self._candidate: _Candidate | None = None
        self._offered_at = time.monotonic()

    @property
    def candidate(self) -> str:
        """The checkpoint that must not be pruned yet, if any."""
        return candidate.name if (candidate := self._candidate) else ""

    def is_due(self) -> bool:
        period = self._config.every_seconds or math.inf
        return not self._candidate and time.monotonic() >= self._offered_at + period

    def offer(self, name: str, env_steps: int, weights: bytes) -> None:
        with self._lock:
            self._candidate = _Candidate(name, env_steps, weights)
            self._offered_at = time.monotonic()

    def task_for(self, member: Member) -> str:
        """The first actor to ask gets the candidate, and keeps it for as long as it is there."""
        with self._lock:
            if not (candidate := self._candidate) or candidate.outcome:
                return ""
            if not (candidate.player and candidate.player.streams):
                candidate.player = member
            return candidate.name if candidate.player is member else ""

    def weights_for(self, member: Member | None, name: str) -> bytes | None:
        candidate = self._held_by(member, name)
        return candidate.weights if candidate else None

    def report(self, member: Member | None, name: str, returns: Sequence[float]) -> bool:
        """False if it isn't that actor's to report."""
        if not (candidate := self._held_by(member, name)):
            return False
        if len(returns) != self._config.episodes or not all(map(math.isfinite, returns)):
            raise MalformedError(f"returns: should be {self._config.episodes} finite numbers")
        candidate.outcome = outcome = Evaluation(return_mean=mean(returns), returns=list(returns))
        self.line = {"eval_return_mean": outcome.return_mean, "eval_env_steps": candidate.env_steps}
        return True

    def collect(self) -> tuple[str, Evaluation] | None:
        """The candidate's name and outcome, once, which makes way for the next."""
        with self._lock:
            if not ((candidate := self._candidate) and candidate.outcome):
                return None
            self._candidate = None
            return candidate.name, candidate.outcome

    def _held_by(self, member: Member | None, name: str) -> _Candidate | None:
        candidate = self._candidate
        is_theirs = member and candidate and (candidate.name, candidate.player) == (name, member)
        return candidate if is_theirs else None
