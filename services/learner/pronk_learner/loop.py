"""The learner's loop."""

from collections.abc import Callable, Mapping

from torch import Tensor

from pronk.service.metrics import timed
from pronk_learner import metrics
from pronk_learner.checkpointer import Checkpointer
from pronk_learner.feeder import Feeder
from pronk_learner.supervisor import Supervisor
from pronk_learner.tracker import Tracker
from pronk_learner.trainer import Trainer


def learn(
    trainer: Trainer,
    feeder: Feeder,
    publish: Callable[[int, Callable[[], Mapping[str, Tensor]]], None],
    checkpointer: Checkpointer,
    tracker: Tracker,
    supervisor: Supervisor,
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
        checkpointer.save_if_due()
    tracker.close()
    checkpointer.save(is_last=True)
