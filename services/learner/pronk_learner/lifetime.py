"""One life of the learner: how its parts are started, joined up and stopped."""

import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

import torch

from pronk.config.run import Config
from pronk.distributions import collapsed_entropy
from pronk.runs.directory import RunDirectory
from pronk.runs.progress import Progress
from pronk.service.address import Address
from pronk.service.program import on_stop_signal
from pronk.service.rpc import Listener
from pronk.wire.chunks import ChunkDecoder
from pronk_learner import metrics
from pronk_learner.checkpointer import Checkpointer
from pronk_learner.feeder import Feeder
from pronk_learner.frontend import Frontend
from pronk_learner.loop import learn
from pronk_learner.reporter import Reporter
from pronk_learner.supervisor import Supervisor
from pronk_learner.tracker import Tracker
from pronk_learner.trainer import Trainer, choose_device

log = logging.getLogger(__name__)


def run_learner(
    config: Config,
    directory: RunDirectory,
    listener: Listener,
    stores: Sequence[Address],
    wait_seconds: float,
) -> int | None:
    """Returns None once the run has finished, or the number of the signal that interrupted it."""
    device = choose_device(config.learner.device)
    torch.set_flush_denormal(True)
    sys.setswitchinterval(0.001)  # A grant shouldn't wait the default 5 ms for the update loop.
    supervisor = Supervisor()

    with ExitStack() as stack:
        life = stack.enter_context(directory.claim(config, wait_seconds))
        on_stop_signal(supervisor.interrupt)
        resumed = life.resumed
        if resumed:
            log.info("resuming from checkpoint %s", resumed.name)
        tracker = Tracker(config, resumed.progress if resumed else Progress())
        reporter = Reporter(config, directory, life.number, tracker)
        frontend = Frontend(config, life, tracker, reporter, listener, stores, supervisor)
        stack.enter_context(frontend.serving())

        if not tracker.stopped_by and (spaces := frontend.wait_for_spaces()):
            log.info("training on %s with %s", device, spaces.env)
            metrics.COLLAPSED_ENTROPY.set(collapsed_entropy(spaces))
            trainer = Trainer(config, spaces, device, resumed)
            frontend.expect(ChunkDecoder(config, spaces, trainer.algorithm.network))
            checkpointer = Checkpointer(config, directory, life.number, trainer, tracker)
            feeder = Feeder(frontend.batches, spaces, device, supervisor)
            with closing(checkpointer), closing(feeder), reporter.running(supervisor):
                learn(trainer, feeder, frontend.publish, checkpointer, tracker, supervisor)

        if not tracker.stopped_by:
            return supervisor.signal
        reporter.write_result(tracker.stopped_by)
        frontend.finish(tracker.stopped_by)
        return None
