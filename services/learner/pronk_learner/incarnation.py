"""One life of the learner, or of its rank 0: how its parts are started, joined up and stopped."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import torch

from pronk.config.run import Config
from pronk.errors import InputError, LostRankError, PronkError, RunError
from pronk.models.distributions import collapsed_entropy
from pronk.runs.checkpoint import Checkpoint, task_of
from pronk.runs.directory import Incarnation, RunDirectory
from pronk.runs.progress import Progress
from pronk.service.address import Address
from pronk.service.program import on_stop_signal
from pronk.service.rpc import Listener
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.frontend import Frontend
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.loop import learn
from pronk_learner.outputs.checkpointer import Checkpointer
from pronk_learner.outputs.notices import warn_if_no_update, warn_of_ended_schedules
from pronk_learner.outputs.provenance import provenance
from pronk_learner.outputs.reporter import Reporter
from pronk_learner.ranks import rendezvous
from pronk_learner.ranks.address import Place
from pronk_learner.state import clock, metrics
from pronk_learner.state.progress import Tracker
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.device import choose_device
from pronk_learner.training.prefetcher import Feeder
from pronk_learner.training.trainer import Trainer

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
    clock.start()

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
        first = _starting_progress(config, resumed)
        tracker = Tracker(config, first)
        reporter = Reporter(config, directory, life.number, tracker, evaluations)
        frontend = Frontend(
            config, life, tracker, reporter, evaluations, listener, stores, supervisor
        )
        stack.enter_context(frontend.serving())
        writes = _Writes(directory, life, reporter)

        if tracker.stopped_by:
            directory.begin(life)
            if resumed and task_of(resumed.config) != task_of(config):
                directory.clear_result()
        elif spaces := frontend.wait_until_ready():
            if resumed:
                warn_of_ended_schedules(config, resumed.config, first)
            else:
                writes.begin()
            log.info("training on %s with %s", device, spaces.env)
            metrics.COLLAPSED_ENTROPY.set(collapsed_entropy(spaces))
            with _blaming_a_rank(supervisor):
                if config.learner.ranks > 1:
                    invite = partial(frontend.invite, spaces, device.type)
                    rendezvous.lead(place.host, config.learner.ranks, device, invite)
                trainer = Trainer(config, spaces, device, resumed)
                if donor:
                    trainer.start_from(donor)
                decoder = ChunkDecoder(config, spaces, trainer.algorithm.network)
                frontend.expect(decoder, trainer.may_be_infinite)
                trainer.copy_leader()
                checkpointer = Checkpointer(
                    config, directory, life.number, trainer, tracker, evaluations
                )
                feeder = Feeder(frontend.assignments, config, trainer, supervisor)
                with (
                    closing(checkpointer),
                    closing(feeder),
                    reporter.running(supervisor),
                    _saving_through_failures(checkpointer, tracker, supervisor),
                ):
                    parts = trainer, feeder, frontend.publish, checkpointer, tracker, supervisor
                    learn(*parts, writes.begin)
                    tracker.close()
                    if tracker.stopped_by:
                        _check_actors_worked(frontend, first, tracker)
                        warn_if_no_update(
                            config, first, tracker.progress(), tracker.skipped_updates
                        )
                        writes.begin()
                    if writes.have_begun:
                        checkpointer.save(is_last=True)

        if not tracker.stopped_by:
            if supervisor.parting and not supervisor.signal:
                raise supervisor.parting
            return supervisor.signal
        reporter.write_result(tracker.stopped_by)
        frontend.finish(tracker.stopped_by)
        return None


class _Writes:
    """A resumed run is left as it was until its first batch shows that its new config works."""

    def __init__(self, directory: RunDirectory, life: Incarnation, reporter: Reporter) -> None:
        self.have_begun = False
        self._directory, self._life, self._reporter = directory, life, reporter

    def begin(self) -> None:
        if not self.have_begun:
            self._directory.begin(self._life)
            self._reporter.begin_writing()
            self.have_begun = True


def _starting_progress(config: Config, resumed: Checkpoint | None) -> Progress:
    if not resumed:
        return Progress()
    if task_of(resumed.config) == task_of(config):
        return resumed.progress
    log.warning("the environment's settings have changed, so earlier returns no longer count")
    return resumed.progress.without_returns()


def _check_actors_worked(frontend: Frontend, first: Progress, tracker: Tracker) -> None:
    """A run whose time ran out while its actors only failed has not finished."""
    if tracker.env_steps == first.env_steps and (failure := frontend.actor_failure):
        kind = InputError if failure.is_bad_input else RunError
        raise kind(f"no actor sent any steps before stop.{tracker.stopped_by}: {failure.cause}")


@contextmanager
def _saving_through_failures(
    checkpointer: Checkpointer, tracker: Tracker, supervisor: Supervisor
) -> Iterator[None]:
    """Saves the work so far when another thread, or the user's code, fails.

    The loop's own `RunError`s mean diverged weights, a lost rank or a failed save, so they don't.
    """
    batches = tracker.batches
    try:
        yield
    except BaseException as error:
        is_sound = error is supervisor.failure or not isinstance(error, RunError)
        if is_sound and tracker.batches > batches:
            tracker.close()
            with suppress(PronkError):
                checkpointer.save(is_last=True)
                checkpointer.close()
        raise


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
