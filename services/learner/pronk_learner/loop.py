"""The learner's loop."""

import logging
from collections.abc import Callable, Mapping

from torch import Tensor

from pronk.service.metrics import timed
from pronk_learner.outputs.checkpointer import Checkpointer
from pronk_learner.state import metrics
from pronk_learner.state.progress import RunProgress
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.prefetcher import BatchPrefetcher
from pronk_learner.training.trainer import Trainer

log = logging.getLogger(__name__)


def learn(
    trainer: Trainer,
    prefetcher: BatchPrefetcher,
    publish: Callable[[int, Callable[[], Mapping[str, Tensor]]], None],
    checkpointer: Checkpointer,
    run_progress: RunProgress,
    supervisor: Supervisor,
    begin_writing: Callable[[], None],
) -> None:
    """Trains until a stop condition or a signal. All else happens on other threads."""
    run_progress.start_clock()
    publish(run_progress.batches, trainer.weights)
    while not supervisor.interrupted() and run_progress.should_train() and prefetcher.has_more:
        with timed(metrics.WAITING_FOR_DATA):
            ready = prefetcher.next_batch()
        if ready is not None:
            with timed(metrics.UPDATING):
                batch, (batches, trained_steps, _, _, lags) = ready
                outcome = trainer.train(batch, batches, trained_steps, supervisor.is_overdue)
                run_progress.trained(lags, outcome)
                publish(run_progress.batches, trainer.weights)
            begin_writing()
            for warning in outcome.warnings:
                log.warning("%s", warning)
        checkpointer.save_if_due()
