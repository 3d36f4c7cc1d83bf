"""The learner's loop: take a batch, train on it, publish the weights, and sometimes save them.

The rest of the learner runs on other threads, so that it doesn't hold up this loop:

- The frontend receives the actors' chunks and groups them into batches (ingest/).
- The prefetcher puts the next batch on the device (training/prefetcher.py).
- The publisher sends weights to the weight store, where actors fetch them (outputs/publisher.py).
- The checkpointer and the reporter write checkpoints and metrics (outputs/).

An offline run takes its batches from a data set instead (training/offline.py).

incarnation.py builds these objects and calls `learn`. The losses are in pronk/algorithms/.
"""

import logging

from pronk.runtime.metrics import timed
from pronk_learner.frontend import Frontend
from pronk_learner.outputs.checkpointer import Checkpointer
from pronk_learner.state import metrics
from pronk_learner.state.progress import BatchStats, RunProgress
from pronk_learner.state.shared import SharedState
from pronk_learner.training.audit import Auditor
from pronk_learner.training.offline import LoggedBatches
from pronk_learner.training.policies import AnyTrainer
from pronk_learner.training.prefetcher import BatchPrefetcher

log = logging.getLogger(__name__)


def learn(
    trainer: AnyTrainer,
    prefetcher: BatchPrefetcher | LoggedBatches,
    frontend: Frontend,
    checkpointer: Checkpointer,
    auditor: Auditor,
    state: SharedState,
) -> None:
    """Trains until the run reaches a stop condition, or a signal or a failure interrupts it."""
    progress, supervisor = state.progress, state.supervisor
    progress.start_clock()
    # Actors get no grants until there are weights to act with.
    frontend.publish(progress.batches, trainer.weights)
    while not supervisor.interrupted() and progress.should_train() and prefetcher.has_more:
        if progress.is_ready_to_check:
            frontend.check_goal(trainer.weights())
            continue
        with timed(metrics.WAITING_FOR_DATA):
            ready = prefetcher.next_batch()  # None after a short wait, so the checks still run.
        if ready is not None:
            batch, shard = ready
            trainer.follow_schedules(shard.schedules_json)
            auditor.check(batch, shard)
            with timed(metrics.UPDATING):
                stats = trainer.train(
                    batch, shard.batches, shard.trained_steps, supervisor.is_overdue
                )
                progress.record_batch(shard.lags, stats)
                frontend.publish(progress.batches, trainer.weights)
            auditor.note_published(progress.batches)
            frontend.add_to_pool_if_due(trainer.weights)
            checkpointer.begin_writing()  # A resumed run writes nothing before its first batch.
            _warn(stats)
        if trainer.has_unread and (ready is None or checkpointer.is_due()):
            _finish(trainer, progress)
        checkpointer.save_if_due()
    _finish(trainer, progress)


def _finish(trainer: AnyTrainer, progress: RunProgress) -> None:
    """Records the statistics of the last batch, which a GPU's trainer returns one batch late."""
    progress.record_updates(stats := trainer.finish())
    _warn(stats)


def _warn(stats: BatchStats) -> None:
    for warning in stats.warnings:
        log.warning("%s", warning)
