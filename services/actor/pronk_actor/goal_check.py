"""Plays the learner's present weights, to check a goal that the training episodes have reached."""

from contextlib import suppress

import numpy as np

from pronk.acting.evaluation import Evaluation
from pronk.acting.player import Player
from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds
from pronk.envs.interface import Envs, EnvsRestarted
from pronk.envs.tasks import task_of_each
from pronk.v1.learner_service_pb2 import Check
from pronk_actor.learner_link import LearnerLink
from pronk_actor.players import Players


class GoalChecker:
    """Plays checks in the training environments.

    Making more of them would fail with a simulator that has a fixed number of ports or licences.
    """

    def __init__(self, config: Config, envs: Envs, players: Players, learner: LearnerLink) -> None:
        self._config, self._envs, self._players, self._learner = config, envs, players, learner
        self._candidate, self._returns = "", list[float]()

    def answer(self, check: Check) -> bool:
        """Reports the check's returns, and returns whether it had to play them first."""
        if is_new := check.candidate != self._candidate:
            weights = self._learner.candidate_weights(check.candidate)
            if weights is None or (player := self._players.for_training()) is None:
                return False  # The learner will ask again.
            player.load(weights)
            self._returns = _play(self._config, self._envs, player, check)
            self._candidate = check.candidate
        self._learner.report_evaluation(check.candidate, self._returns)
        return is_new


def _play(config: Config, envs: Envs, player: Player, check: Check) -> list[float]:
    """Returns the returns of the check's episodes, as many in each task."""
    seed = derive_seeds(config.seed, Purpose.VALIDATION, check.env_steps, check.share).item()
    sizes = np.bincount(task_of_each(envs.spaces.tasks, config.actors.envs_per_actor))
    each = check.episodes // len(sizes)
    counts = np.concatenate([each // size + (np.arange(size) < each % size) for size in sizes])
    while True:
        with suppress(EnvsRestarted):
            evaluation = Evaluation(
                player,
                envs,
                counts,
                seed,
                deterministic=config.evaluation.deterministic,
                max_episode_steps=config.evaluation.max_episode_steps,
                purpose=Purpose.VALIDATION,
            )
            while not evaluation.is_over:
                evaluation.step()
            return [float(x) for x in evaluation.episodes().returns]
