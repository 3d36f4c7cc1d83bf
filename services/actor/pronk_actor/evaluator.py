"""Plays the episodes that the learner asks for: those of a checkpoint, or those of a goal check.

Either is one job: fetch some weights, play a number of episodes from a seed, and report the scores.
A request or a report may be lost, so the learner repeats its request until it has the report.
"""

import logging
import time
from contextlib import nullcontext, suppress

import numpy as np

from pronk.acting.evaluation import Evaluation, LongEpisodeWarning, Rules, describe_cuts
from pronk.acting.team import Team
from pronk.config.run import Config
from pronk.data.costs import episode_costs
from pronk.data.seeds import GlobalStreams, Purpose, derive_seeds, seed_global_generators
from pronk.envs.attributes import Attributes
from pronk.envs.checks.calls import Calls
from pronk.envs.episodes import Episode
from pronk.envs.interface import EnvsRestarted
from pronk.envs.making import AnyEnvs, make_envs
from pronk.v1.learner_service_pb2 import Check
from pronk_actor.learner_link import LearnerLink
from pronk_actor.players import PlayerSource

log = logging.getLogger(__name__)

_SECONDS_AT_A_TIME = 1.0


class Evaluator:
    """Evaluates weights as `pronk eval` does, but with other seeds."""

    def __init__(
        self,
        config: Config,
        training_envs: AnyEnvs,
        players: PlayerSource,
        learner: LearnerLink,
        threads: int,
        calls: Calls,
        first_index: int,
    ) -> None:
        """`first_index` is the first `env_index` of the environments that it makes."""
        self._config = config
        self._training_envs = training_envs
        self._players = players
        self._learner = learner
        self._threads = threads
        self._calls = calls
        self._first_index = first_index
        self._env_config = config.evaluation_env
        fixed = config.evaluation.env.get("attributes")
        self.attributes = Attributes(self._env_config, fixed if isinstance(fixed, dict) else ())
        """Those of the environments that it makes."""
        self._own_envs: AnyEnvs | None = None
        self._random_state = GlobalStreams()
        self._warning = LongEpisodeWarning()
        self._checkpoint = ""
        self._evaluation: Evaluation | None = None
        self._checked = ""
        self._check_result: tuple[list[float], list[float]] = [], []

    def advance(self, checkpoint: str, *, to_the_end: bool = False) -> None:
        """Plays a few steps for the checkpoint that a grant names, if any, between two chunks.

        These have their own environments and their own state of the global random generators, so
        they don't change what training draws.
        """
        if checkpoint != self._checkpoint:
            self._checkpoint = checkpoint
            self._evaluation = None
        if not checkpoint:
            return
        with self._random_state.active():
            self._evaluation = self._evaluation or self._begin_checkpoint()
            if not self._evaluation:
                return
            if not self._evaluation.is_over:
                self._play_for_a_while(self._evaluation, to_the_end)
        if self._evaluation.is_over:
            episodes = self._evaluation.by_task()
            returns = [episode.own_return for episode in episodes]
            cuts = self._evaluation.cut_episodes
            self._learner.report_evaluation(checkpoint, returns, self._costs(episodes), cuts)

    def check_goal(self, check: Check) -> bool:
        """Reports a check's scores, and returns whether it used the training environments.

        Training is paused, so it plays with the training team and environments, unless the run has
        `evaluation.env`. A simulator with a fixed number of ports or licences can't have more.
        """
        has_own_envs = bool(self._config.evaluation.env)
        is_new = check.candidate != self._checked
        if is_new:
            with self._random_state.active() if has_own_envs else nullcontext():
                episodes = self._play_check(check)
            if episodes is None:
                return False
            scores = [episode.own_return for episode in episodes]
            if self._config.self_play.enabled:
                scores = [float(episode.outcome > 0) for episode in episodes]
            self._checked = check.candidate
            self._check_result = scores, self._costs(episodes)
        self._learner.report_evaluation(check.candidate, *self._check_result)
        return is_new and not has_own_envs

    def close(self) -> None:
        if self._own_envs:
            self._own_envs.close()

    def _begin_checkpoint(self) -> Evaluation | None:
        """Returns None if the learner didn't answer."""
        weights = self._learner.candidate_weights(self._checkpoint)
        if weights is None:
            return None
        team = self._players.for_evaluation()
        opponents = self._players.fixed_opponents()
        if team is None or opponents is None:
            return None
        team.load(weights)
        rules = self._rules(self._config.evaluation.episodes, self._config.seed)
        return Evaluation(self._config, team, self._envs_for(team), rules, opponents, self._warning)

    def _play_check(self, check: Check) -> list[Episode] | None:
        """Returns None if the learner didn't answer."""
        config = self._config
        weights = self._learner.candidate_weights(check.candidate)
        players = self._players
        team = players.for_evaluation() if config.evaluation.env else players.for_training()
        opponents = self._players.fixed_opponents()
        if weights is None or team is None or opponents is None:
            return None
        seed = derive_seeds(config.seed, Purpose.VALIDATION, check.env_steps, check.share).item()
        rules = self._rules(check.episodes, seed)
        envs = self._training_envs
        if config.evaluation.env:
            envs = self._envs_for(team)
            self._evaluation = None  # It has lost its episodes, and will begin again.
        while True:
            with suppress(EnvsRestarted):
                team.load(weights)
                evaluation = Evaluation(config, team, envs, rules, opponents)
                evaluation.finish()
                return evaluation.by_task()

    def _costs(self, episodes: list[Episode]) -> list[float]:
        info = np.array([episode.info for episode in episodes])
        costs = episode_costs(self._config.constraints, [*self._config.env.metrics], info)
        return list(costs.ravel().tolist())

    def _rules(self, episodes: int, seed: int) -> Rules:
        settings = self._config.evaluation
        return Rules(
            episodes, seed, settings.deterministic, settings.max_episode_steps, Purpose.VALIDATION
        )

    def _play_for_a_while(self, evaluation: Evaluation, to_the_end: bool) -> None:
        settings = self._config.evaluation
        for _ in range(self._config.algo.unroll_steps):
            if not evaluation.is_over:
                evaluation.step()
        # An evaluation by steps has to end before the next is due, however fast training is.
        if settings.every_steps:
            deadline = time.monotonic() + _SECONDS_AT_A_TIME
            while not evaluation.is_over and time.monotonic() < deadline:
                evaluation.step()
        if to_the_end:
            evaluation.finish()
        if evaluation.is_over and evaluation.cut_episodes:
            log.warning(
                "evaluating checkpoint %s: %s (evaluation.max_episode_steps)",
                self._checkpoint,
                describe_cuts(
                    evaluation.cut_episodes, settings.episodes, settings.max_episode_steps
                ),
            )

    def _envs_for(self, team: Team) -> AnyEnvs:
        """Returns the evaluations' own environments, which are made once."""
        if not self._own_envs:
            seed_global_generators(self._config.seed, Purpose.VALIDATION, on_gpus=False)
            is_concurrent = self._training_envs.is_concurrent
            self._own_envs = make_envs(
                self._env_config.model_copy(update={"concurrent": is_concurrent}),
                team.seats,
                self._threads,
                self._first_index,
                self._calls,
                attributes=self.attributes,
                quiet=True,
            )
        return self._own_envs
