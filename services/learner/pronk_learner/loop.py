"""The learner's loop: take a batch, train on it, publish the weights, and sometimes save them."""

import logging

from pronk.service.metrics import timed
from pronk_learner.frontend import Frontend
from pronk_learner.outputs.checkpointer import Checkpointer
from pronk_learner.state import metrics
from pronk_learner.state.shared import SharedState
from pronk_learner.training.prefetcher import BatchPrefetcher
from pronk_learner.training.trainer import Trainer

log = logging.getLogger(__name__)


def learn(
    trainer: Trainer,
    prefetcher: BatchPrefetcher,
    frontend: Frontend,
    checkpointer: Checkpointer,
    state: SharedState,
) -> None:
    """Trains until a stop condition or a signal. Networking and writing are on other threads."""
    progress, supervisor = state.progress, state.supervisor
    progress.start_clock()
    frontend.publish(progress.batches, trainer.weights)
    while not supervisor.interrupted() and progress.should_train() and prefetcher.has_more:
        with timed(metrics.WAITING_FOR_DATA):
            ready = prefetcher.next_batch()
        if ready is not None:
            batch, shard = ready
            with timed(metrics.UPDATING):
                stats = trainer.train(
                    batch, shard.batches, shard.trained_steps, supervisor.is_overdue
                )
                progress.trained(shard.lags, stats)
                frontend.publish(progress.batches, trainer.weights)
            checkpointer.begin_writing()
            for warning in stats.warnings:
                log.warning("%s", warning)
        checkpointer.save_if_due()
