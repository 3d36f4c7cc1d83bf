"""Prepares a trainer to learn from `dataset.path`, and gives a new run its head start."""

import logging
import math
from collections.abc import Callable
from statistics import fmean

import numpy as np
import torch

from pronk.acting.step import PolicyStep
from pronk.algorithms.bc_config import BcConfig
from pronk.algorithms.replay.algorithm import ReplayAlgorithm
from pronk.config.run import Config
from pronk.data.batch import Batch
from pronk.data.chunk import Chunk
from pronk.data.seeds import Purpose, derive_seeds
from pronk.datasets.episodes import LoggedEpisode
from pronk.errors import InputError
from pronk.models.actor_critic import ActorCritic
from pronk.models.weights import to_arrays
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.progress import Progress
from pronk.runs.summary import format_return
from pronk_learner.training.logged import LoggedSteps
from pronk_learner.training.trainer import Trainer

log = logging.getLogger(__name__)

_EPISODES_FOR_EACH_HELD_OUT = 10
_HEAD_START_ENTROPY_WEIGHT = 0.2
"""A rule that never varies is then imitated with a chance of 0.7% for each other choice."""
_LOWEST_HEAD_START_LOG_STD = -2.0
"""An imitation that had no noise left could not explore."""


class LoggedTraining:
    """A run's logged steps. With no environment, some episodes are held out of them."""

    def __init__(self, config: Config, trainer: Trainer, episodes: list[LoggedEpisode]) -> None:
        self.trainer = trainer
        self._config = config
        log.info(
            "the data set has %s episodes and %s steps, with a mean return of %s",
            f"{len(episodes):,}",
            f"{sum(len(x.rewards) for x in episodes):,}",
            format_return(fmean(x.rewards.sum(dtype=float) for x in episodes)),
        )
        random = self._random()
        order = random.permutation(len(episodes)).tolist()
        count = min(math.ceil(len(order) / _EPISODES_FOR_EACH_HELD_OUT), len(order) - 1)
        count = 0 if config.has_env else count
        step = PolicyStep(config, trainer.spaces.env)
        algo = config.algo
        self._steps = LoggedSteps([episodes[i] for i in order[count:]], step, algo.gamma)
        self.held_out: Batch | None = None
        if count:
            others = LoggedSteps([episodes[i] for i in order[:count]], step, algo.gamma)
            self.held_out = self._on_device(others.drawn(1, algo.batch_steps, random))
        if isinstance(trainer.algorithm, ReplayAlgorithm):
            chunks = self._steps.one_pass(algo.unroll_steps, algo.batch_envs, random)
            trainer.keep_logged(map(self._on_device, chunks), self._steps.rows)

    def batch(self, number: int, config: Config | None = None) -> tuple[Batch, int]:
        """Returns a batch of the size that `config` or the run has, and its valid steps."""
        algo = (config or self._config).algo
        chunk = self._steps.drawn(algo.unroll_steps, algo.batch_envs, self._random(number))
        return self._on_device(chunk), chunk.steps

    def give_head_start(self, should_stop: Callable[[], bool]) -> None:
        """Makes `dataset.warmup_updates` updates, which the run doesn't count.

        An algorithm that replays makes them itself. Any other starts from an imitation.
        """
        config = self._config
        if not config.dataset.warmup_updates:
            return
        log.info("learning from the data set, before the first real steps")
        if isinstance(self.trainer.algorithm, ReplayAlgorithm):
            self.trainer.algorithm.is_offline = True
            self._warm_up(self.trainer, config, should_stop)
            self.trainer.algorithm.is_offline = False
            return
        if type(self.trainer.algorithm.network) is not ActorCritic:
            raise InputError(
                f"{config.algo.name} has a network of its own, which can't start from an imitation "
                "of dataset.path"
            )
        algo = BcConfig(gamma=config.algo.gamma, entropy_weight=_HEAD_START_ENTROPY_WEIGHT)
        imitating = config.model_copy(update={"algo": algo})
        imitator = Trainer(imitating, self.trainer.spaces, self.trainer.device, None)
        imitator.start_from(_checkpoint_of(self.trainer, config))
        self._warm_up(imitator, imitating, should_stop)
        with torch.no_grad():
            for log_std in imitator.algorithm.network.distribution.parameters():
                log_std.clamp_(min=_LOWEST_HEAD_START_LOG_STD)
        self.trainer.start_from(_checkpoint_of(imitator, imitating))

    def _warm_up(self, trainer: Trainer, config: Config, should_stop: Callable[[], bool]) -> None:
        updates = 0
        number = 0
        while updates < config.dataset.warmup_updates and not should_stop():
            stats = trainer.train(self.batch(number, config)[0], number, 0, should_stop)
            updates += len(stats.updates) + stats.skipped
            number += 1
        trainer.finish()

    def _on_device(self, chunk: Chunk) -> Batch:
        return Batch.from_chunk(chunk, self.trainer.spaces, self.trainer.device)

    def _random(self, *owner: int) -> np.random.Generator:
        return np.random.default_rng(derive_seeds(self._config.seed, Purpose.LOGGED_STEPS, *owner))


def _checkpoint_of(trainer: Trainer, config: Config) -> Checkpoint:
    network, training = (
        to_arrays(x, trainer.may_be_infinite) for x in (trainer.weights(), trainer.training_state())
    )
    return Checkpoint(config, trainer.spaces, Progress(), network, training)
