"""Plays the learner's present weights, to check a goal that the training episodes have reached."""

from contextlib import suppress

from pronk.acting.game_evaluation import GameEvaluation
from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds
from pronk.envs.interface import EnvsRestarted
from pronk.v1.learner_service_pb2 import Check
from pronk_actor.learner_link import LearnerLink
from pronk_actor.workers import Worker


class GoalChecker:
    """Plays checks in the training environments.

    Making more of them would fail with a simulator that has a fixed number of ports or licences.
    """

    def __init__(self, config: Config, worker: Worker, learner: LearnerLink) -> None:
        self._config, self._worker, self._learner = config, worker, learner
        self._candidate, self._scores = "", list[float]()

    def answer(self, check: Check) -> bool:
        """Reports the check's scores, and returns whether it had to play them first."""
        if is_new := check.candidate != self._candidate:
            weights = self._learner.candidate_weights(check.candidate)
            if weights is None or (scores := self._play(weights, check)) is None:
                return False  # The learner will ask again.
            self._candidate, self._scores = check.candidate, scores
        self._learner.report_evaluation(check.candidate, self._scores)
        return is_new

    def _play(self, weights: bytes, check: Check) -> list[float] | None:
        """Returns each episode's return, or in self-play whether it was won."""
        config = self._config
        seed = derive_seeds(config.seed, Purpose.VALIDATION, check.env_steps, check.share).item()
        while True:
            with suppress(EnvsRestarted):
                if (evaluation := self._worker.check(weights, check.episodes, seed)) is None:
                    return None
                while not evaluation.is_over:
                    evaluation.step()
                if config.self_play.enabled and isinstance(evaluation, GameEvaluation):
                    return [float(result.outcome > 0) for result in evaluation.results]
                return [float(x) for x in evaluation.episodes().returns]
