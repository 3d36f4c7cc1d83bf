"""Evaluates a checkpoint a little at a time, so that the actor's chunks keep coming."""

import safetensors.numpy

from pronk.agent import Agent
from pronk.config.run import Config
from pronk.envs.calls import Calls
from pronk.envs.interface import Envs
from pronk.envs.making import make_envs
from pronk.spaces import EnvSpaces
from pronk.trial import Trial, share_out
from pronk.weights import assign
from pronk_actor.learner_link import LearnerLink


class Evaluator:
    """Plays what `pronk eval` would, on environments of its own, which it keeps for the next."""

    def __init__(
        self, config: Config, spaces: EnvSpaces, learner: LearnerLink, threads: int, calls: Calls
    ) -> None:
        self._config, self._spaces, self._learner = config, spaces, learner
        self._threads, self._calls = threads, calls
        self._candidate = ""
        self._trial: Trial | None = None
        self._envs: Envs | None = None

    def advance(self, candidate: str) -> None:
        """Takes each grant's. It makes no more steps than a chunk has."""
        if candidate != self._candidate:
            self._candidate, self._trial = candidate, None
        if not candidate or not (trial := self._trial or self._begin()):
            return
        for _ in range(self._config.algo.unroll_steps):
            if not trial.is_over:
                trial.step()
        if trial.is_over:  # Until a grant no longer names it, in case the report is lost.
            self._learner.report_evaluation(candidate, trial.episodes().returns.tolist())

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _begin(self) -> Trial | None:
        if (weights := self._learner.candidate_weights(self._candidate)) is None:
            return None
        config, rules = self._config, self._config.evaluation
        agent, owed = Agent(config, self._spaces), share_out(rules.episodes, config)
        assign(agent.network.state_dict(), safetensors.numpy.load(weights))
        self._envs = self._envs or make_envs(config.env, len(owed), self._threads, 0, self._calls)
        self._trial = Trial(agent, self._envs, owed, 0, deterministic=rules.deterministic)
        return self._trial
