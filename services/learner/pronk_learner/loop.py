"""The learner's loop."""

import logging
from collections.abc import Callable, Mapping

from torch import Tensor

from pronk.service.metrics import timed
from pronk_learner.outputs.checkpointer import Checkpointer
from pronk_learner.state import metrics
from pronk_learner.state.progress import Tracker
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.prefetcher import Feeder
from pronk_learner.training.trainer import Trainer

log = logging.getLogger(__name__)


def learn(
    trainer: Trainer,
    feeder: Feeder,
    publish: Callable[[int, Callable[[], Mapping[str, Tensor]]], None],
    checkpointer: Checkpointer,
    tracker: Tracker,
    supervisor: Supervisor,
    begin_writing: Callable[[], None],
) -> None:
    """Trains until a stop condition or a signal. All else happens on other threads."""
    tracker.start_clock()
    publish(tracker.batches, trainer.weights)
    while not supervisor.interrupted() and tracker.should_train() and feeder.has_more:
        with timed(metrics.WAITING_FOR_DATA):
            fed = feeder.next_batch()
        if fed is not None:
            with timed(metrics.UPDATING):
                batch, (batches, trained_steps, _, _, lags) = fed
                outcome = trainer.train(batch, batches, trained_steps, supervisor.is_overdue)
                tracker.trained(lags, outcome)
                publish(tracker.batches, trainer.weights)
            begin_writing()
            for warning in outcome.warnings:
                log.warning("%s", warning)
        checkpointer.save_if_due()
