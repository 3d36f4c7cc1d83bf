"""Evaluates a checkpoint a little at a time, so that the actor's chunks keep coming."""

from contextlib import ExitStack, closing

import safetensors.numpy

from pronk.agent import Agent
from pronk.config.run import Config
from pronk.envs.calls import Calls
from pronk.envs.making import make_envs
from pronk.evaluation import Trial, share_out
from pronk.spaces import EnvSpaces
from pronk.tensors import assign
from pronk_actor.learner_link import LearnerLink


class Evaluator:
    """Plays what `pronk eval` would, on environments of its own that it keeps only meanwhile."""

    def __init__(
        self, config: Config, spaces: EnvSpaces, learner: LearnerLink, threads: int, calls: Calls
    ) -> None:
        self._config, self._spaces, self._learner = config, spaces, learner
        self._threads, self._calls = threads, calls
        self._candidate = ""
        self._trial: Trial | None = None
        self._closers = ExitStack()

    def advance(self, candidate: str) -> None:
        """Takes each grant's. It makes no more steps than a chunk has."""
        if candidate != self._candidate:
            self.close()
            self._candidate = candidate
        if not candidate or not (trial := self._trial or self._begin()):
            return
        for _ in range(self._config.algo.unroll_steps):
            if not trial.is_over:
                trial.step()
        if trial.is_over:  # Until a grant no longer names it, in case the report is lost.
            self._closers.close()
            self._learner.report_evaluation(candidate, trial.episodes().returns.tolist())

    def close(self) -> None:
        self._trial = None
        self._closers.close()

    def _begin(self) -> Trial | None:
        if (weights := self._learner.candidate_weights(self._candidate)) is None:
            return None
        config, rules = self._config, self._config.evaluation
        agent, owed = Agent(config, self._spaces), share_out(rules.episodes, config)
        assign(agent.network.state_dict(), safetensors.numpy.load(weights))
        envs = make_envs(config.env, len(owed), self._threads, 0, self._calls)
        self._closers.enter_context(closing(envs))
        self._trial = Trial(agent, envs, owed, 0, deterministic=rules.deterministic)
        return self._trial
