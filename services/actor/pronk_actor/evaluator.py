"""Evaluates a checkpoint a few steps at a time, so that the actor keeps sending chunks."""

import logging
import time

from pronk.acting.evaluation import Evaluation, describe_cuts
from pronk.acting.game_evaluation import GameEvaluation
from pronk.config.run import Config
from pronk.data.seeds import GlobalStreams, Purpose, seed_global_generators
from pronk.envs.attributes import Attributes
from pronk.envs.checks.calls import Calls
from pronk.envs.games.seats import Games
from pronk.envs.interface import Envs
from pronk.envs.making import make_envs
from pronk_actor.learner_link import LearnerLink
from pronk_actor.workers import Worker

log = logging.getLogger(__name__)

_SECONDS_AT_A_TIME = 1.0


class Evaluator:
    """Evaluates the checkpoints that grants name, as `pronk eval` does but with other seeds.

    It has its own environments, which it reuses for the next checkpoint. It also has its own state
    of the global random generators, so evaluation doesn't change what training draws.
    """

    def __init__(
        self,
        config: Config,
        training: Envs | Games,
        worker: Worker,
        learner: LearnerLink,
        threads: int,
        calls: Calls,
        attributes: Attributes,
    ) -> None:
        self._config, self._training, self._learner = config, training, learner
        self._worker, self._threads, self._calls = worker, threads, calls
        self._attributes, self._candidate = attributes, ""
        self._evaluation: Evaluation | GameEvaluation | None = None
        self._envs: Envs | Games | None = None
        self._random_state = GlobalStreams()
        self._has_given_notice = False

    def advance(self, candidate: str) -> None:
        """Runs some steps of evaluation. Call it once for each grant.

        `candidate` is the checkpoint that the grant names, or "" if there is nothing to evaluate.
        """
        if candidate != self._candidate:
            self._candidate, self._evaluation = candidate, None
        if not candidate:
            return
        with self._random_state.active():
            if not (evaluation := self._evaluation or self._begin()):
                return
            self._step(evaluation)
        # A report may be lost, so we repeat it until the grants stop naming the checkpoint.
        if evaluation.is_over:
            self._learner.report_evaluation(candidate, evaluation.episodes().returns.tolist())

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _step(self, evaluation: Evaluation | GameEvaluation) -> None:
        if evaluation.is_over:
            return
        evaluation.has_given_notice = self._has_given_notice  # Warn only once in a run.
        for _ in range(self._config.algo.unroll_steps):
            if not evaluation.is_over:
                evaluation.step()
        # An evaluation by steps has to end before the next is due, however fast training is.
        deadline = time.monotonic() + _SECONDS_AT_A_TIME * bool(self._config.evaluation.every_steps)
        while not evaluation.is_over and time.monotonic() < deadline:
            evaluation.step()
        self._has_given_notice = evaluation.has_given_notice
        if evaluation.is_over and evaluation.cut_episodes:
            rules = self._config.evaluation
            cuts = describe_cuts(evaluation.cut_episodes, rules.episodes, rules.max_episode_steps)
            log.warning(
                "evaluating checkpoint %s: %s (evaluation.max_episode_steps)", self._candidate, cuts
            )

    def _begin(self) -> Evaluation | GameEvaluation | None:
        """Fetches the checkpoint and starts evaluating it. Returns None if the fetch failed."""
        if (weights := self._learner.candidate_weights(self._candidate)) is not None:
            self._evaluation = self._worker.evaluation(weights, self._own_envs)
        return self._evaluation

    def _own_envs(self, count: int) -> Envs | Games:
        seed_global_generators(self._config.seed, Purpose.VALIDATION, on_gpus=False)
        env = self._config.env.model_copy(update={"concurrent": self._training.is_concurrent})
        self._envs = self._envs or make_envs(
            env, count, self._threads, 0, self._calls, attributes=self._attributes, quiet=True
        )
        return self._envs
