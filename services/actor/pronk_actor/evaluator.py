"""Evaluates a checkpoint a little at a time, so that the actor's chunks keep coming."""

import logging

import safetensors.numpy

from pronk.acting.agent import Agent
from pronk.acting.evaluation import Evaluation, describe_cuts, episodes_per_env
from pronk.config.run import Config
from pronk.data.seeds import GlobalStreams, Purpose, seed_global_generators
from pronk.data.spaces import EnvSpaces
from pronk.envs.calls import Calls
from pronk.envs.interface import Envs
from pronk.envs.making import make_envs
from pronk.models.weights import assign
from pronk_actor.learner_link import LearnerLink

log = logging.getLogger(__name__)


class Evaluator:
    """Plays as `pronk eval` does, but other episodes, on environments that it keeps for the next.

    They draw from their own state of the global generators, and leave that of training alone.
    """

    def __init__(
        self, config: Config, spaces: EnvSpaces, learner: LearnerLink, threads: int, calls: Calls
    ) -> None:
        self._config, self._spaces, self._learner = config, spaces, learner
        self._threads, self._calls = threads, calls
        self._candidate = ""
        self._evaluation: Evaluation | None = None
        self._envs: Envs | None = None
        self._streams = GlobalStreams()
        self._has_given_notice = False

    def advance(self, candidate: str) -> None:
        """Takes each grant's. It makes no more steps than a chunk has."""
        if candidate != self._candidate:
            self._candidate, self._evaluation = candidate, None
        if not candidate:
            return
        with self._streams.active():
            if not (evaluation := self._evaluation or self._begin()):
                return
            self._play(evaluation)
        if evaluation.is_over:  # Until a grant no longer names it, in case the report is lost.
            self._learner.report_evaluation(candidate, evaluation.episodes().returns.tolist())

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _play(self, evaluation: Evaluation) -> None:
        if evaluation.is_over:
            return
        evaluation.has_given_notice = self._has_given_notice  # Once is enough for a run.
        for _ in range(self._config.algo.unroll_steps):
            if not evaluation.is_over:
                evaluation.step()
        self._has_given_notice = evaluation.has_given_notice
        if evaluation.is_over and evaluation.cut_episodes:
            rules = self._config.evaluation
            cuts = describe_cuts(evaluation.cut_episodes, rules.episodes, rules.max_episode_steps)
            log.warning(
                "evaluating checkpoint %s: %s (evaluation.max_episode_steps)", self._candidate, cuts
            )

    def _begin(self) -> Evaluation | None:
        if (weights := self._learner.candidate_weights(self._candidate)) is None:
            return None
        config, rules = self._config, self._config.evaluation
        agent, owed = Agent(config, self._spaces), episodes_per_env(rules.episodes, config)
        assign(agent.network.state_dict(), safetensors.numpy.load(weights))
        seed_global_generators(config.seed, Purpose.VALIDATION, on_gpus=False)
        self._envs = self._envs or make_envs(config.env, len(owed), self._threads, 0, self._calls)
        self._evaluation = Evaluation(
            agent,
            self._envs,
            owed,
            config.seed,
            deterministic=rules.deterministic,
            max_episode_steps=rules.max_episode_steps,
            purpose=Purpose.VALIDATION,
        )
        return self._evaluation
