"""One life of the learner, or of its rank 0: how its parts are started, joined up and stopped."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

import torch

from pronk.config.run import Config
from pronk.distributions import collapsed_entropy
from pronk.errors import InputError, LostRankError
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.directory import RunDirectory
from pronk.runs.progress import Progress
from pronk.service.address import Address
from pronk.service.program import on_stop_signal
from pronk.service.rpc import Listener
from pronk.wire.chunks import ChunkDecoder
from pronk_learner import metrics
from pronk_learner.checkpointer import Checkpointer
from pronk_learner.device import choose_device
from pronk_learner.evaluations import Evaluations
from pronk_learner.feeder import Feeder
from pronk_learner.frontend import Frontend
from pronk_learner.loop import learn
from pronk_learner.provenance import provenance
from pronk_learner.reporter import Reporter
from pronk_learner.supervisor import Supervisor
from pronk_learner.team import rendezvous
from pronk_learner.team.place import Place
from pronk_learner.tracker import Tracker
from pronk_learner.trainer import Trainer

log = logging.getLogger(__name__)


class Start(NamedTuple):
    """Where a life starts from."""

    directory: RunDirectory
    wait_seconds: float
    resume_from: str


def run_learner(
    config: Config, start: Start, listener: Listener, stores: Sequence[Address], place: Place
) -> int | None:
    """Returns None once the run has finished, or the number of the signal that interrupted it."""
    device, directory = choose_device(config.learner.device), start.directory
    torch.set_flush_denormal(True)
    sys.setswitchinterval(0.001)  # A grant shouldn't wait the default 5 ms for the update loop.
    supervisor = Supervisor()

    with ExitStack() as stack:
        life = stack.enter_context(
            directory.claim(
                config, start.wait_seconds, start.resume_from, provenance(config, device)
            )
        )
        on_stop_signal(supervisor.interrupt)
        resumed = life.resumed
        log.info("this is incarnation %d", life.number)
        if resumed:
            log.info("resuming from checkpoint %s", resumed.name)
        donor = None if resumed else _donor(config)
        evaluations = Evaluations(config.evaluation)
        tracker = Tracker(config, resumed.progress if resumed else Progress())
        reporter = Reporter(config, directory, life.number, tracker, evaluations)
        frontend = Frontend(
            config, life, tracker, reporter, evaluations, listener, stores, supervisor
        )
        stack.enter_context(frontend.serving())

        if not tracker.stopped_by and (spaces := frontend.wait_until_ready()):
            log.info("training on %s with %s", device, spaces.env)
            metrics.COLLAPSED_ENTROPY.set(collapsed_entropy(spaces))
            with _blaming_a_rank(supervisor):
                if config.learner.ranks > 1:
                    invite = partial(frontend.invite, spaces, device.type)
                    rendezvous.lead(place.host, config.learner.ranks, device, invite)
                trainer = Trainer(config, spaces, device, resumed)
                if donor:
                    trainer.start_from(donor)
                frontend.expect(ChunkDecoder(config, spaces, trainer.algorithm.network))
                trainer.copy_leader()
                checkpointer = Checkpointer(
                    config, directory, life.number, trainer, tracker, evaluations
                )
                feeder = Feeder(frontend.assignments, config, trainer, supervisor)
                with closing(checkpointer), closing(feeder), reporter.running(supervisor):
                    learn(trainer, feeder, frontend.publish, checkpointer, tracker, supervisor)

        if not tracker.stopped_by:
            if supervisor.parting and not supervisor.signal:
                raise supervisor.parting
            return supervisor.signal
        reporter.write_result(tracker.stopped_by)
        frontend.finish(tracker.stopped_by)
        return None


def _donor(config: Config) -> Checkpoint | None:
    if not config.init.run_dir:
        return None
    try:
        checkpoint = RunDirectory(config.init.run_dir).checkpoints.load(config.init.checkpoint)
    except InputError as error:
        raise InputError(f"init.run_dir: {error}") from None
    log.info("starting from checkpoint %s of %s", checkpoint.name, config.init.run_dir)
    return checkpoint


@contextmanager
def _blaming_a_rank(supervisor: Supervisor) -> Iterator[None]:
    """What a rank has said of its own end is clearer than the broken connection."""
    try:
        yield
    except LostRankError as error:
        raise supervisor.parting or error from None
