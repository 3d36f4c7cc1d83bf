"""Evaluation during training: which checkpoint is being played, by whom, and what came of it."""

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

log = logging.getLogger(__name__)

_MOST_LOST_PLAYERS = 3


@dataclass
class _Candidate:
    name: str
    env_steps: int
    weights: bytes
    lost_players: int = 0
    outcome: EvaluationResult | None = None


class Evaluations:
    """One checkpoint at a time goes from the checkpointer, by way of one actor, back to it."""

    def __init__(self, config: EvaluationConfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._candidate: _Candidate | None = None
        self._player: RegisteredActor | None = None
        self._begun_at = clock.now()

    @property
    def candidate(self) -> str:
        """The checkpoint that must not be pruned yet, if any."""
        return candidate.name if (candidate := self._candidate) else ""

    def is_due(self) -> bool:
        return not self._candidate and self._has_passed(self._config.every_seconds)

    def begin(self) -> bool:
        """Whether the checkpoint that is about to be saved is one to `offer`."""
        if is_due := self.is_due():
            self._begun_at = clock.now()
        return is_due

    def offer(self, name: str, env_steps: int, weights: bytes) -> None:
        with self._lock:
            self._candidate = _Candidate(name, env_steps, weights)

    def task_for(self, actor: RegisteredActor) -> str:
        """The first actor to ask plays them all, for as long as it is there."""
        with self._lock:
            if not (candidate := self._candidate) or candidate.outcome:
                return ""
            if not ((player := self._player) and (player.streams or player.is_registering)):
                candidate.lost_players += player is not None
                self._player = actor
            if cause := self._cause_to_drop(candidate):
                log.warning("dropping the evaluation of checkpoint %s: %s", candidate.name, cause)
                self._candidate = None
            return self.candidate if self._player is actor else ""

    def weights_for(self, actor: RegisteredActor | None, name: str) -> bytes | None:
        candidate = self._held_by(actor, name)
        return candidate.weights if candidate else None

    def report(self, actor: RegisteredActor | None, name: str, returns: Sequence[float]) -> bool:
        """False if it isn't that actor's to report."""
        if not (candidate := self._held_by(actor, name)):
            return False
        if len(returns) != self._config.episodes or not all(map(math.isfinite, returns)):
            raise MalformedError(f"returns: should be {self._config.episodes} finite numbers")
        candidate.outcome = EvaluationResult(return_mean=mean(returns), returns=list(returns))
        return True

    def collect(self) -> CheckpointEvaluated | None:
        """Returns a finished evaluation once, which makes way for the next."""
        with self._lock:
            if not ((candidate := self._candidate) and candidate.outcome):
                return None
            self._candidate = None
            return CheckpointEvaluated(candidate.name, candidate.env_steps, candidate.outcome)

    def _held_by(self, actor: RegisteredActor | None, name: str) -> _Candidate | None:
        candidate = self._candidate
        is_theirs = actor and actor is self._player and candidate and candidate.name == name
        return candidate if is_theirs else None

    def _cause_to_drop(self, candidate: _Candidate) -> str | None:
        if candidate.lost_players >= _MOST_LOST_PLAYERS:
            return f"{_MOST_LOST_PLAYERS} actors have gone while playing it; see pronk status"
        if self._has_passed(self._config.timeout_seconds):
            return "it took over evaluation.timeout_seconds; do its episodes end?"
        return None

    def _has_passed(self, seconds: float | None) -> bool:
        return clock.now() >= self._begun_at + (seconds or math.inf)
