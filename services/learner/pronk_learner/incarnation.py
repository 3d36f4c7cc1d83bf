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
from pronk_learner.ranks.address import RankAddress
from pronk_learner.state import clock, metrics
from pronk_learner.state.progress import RunProgress
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.device import choose_device
from pronk_learner.training.prefetcher import BatchPrefetcher
from pronk_learner.training.trainer import Trainer

log = logging.getLogger(__name__)


class Start(NamedTuple):
    """Where a life starts from."""

    directory: RunDirectory
    wait_seconds: float
    resume_from: str


def run_learner(
    config: Config,
    start: Start,
    listener: Listener,
    stores: Sequence[Address],
    rank_address: RankAddress,
) -> int | None:
    """Returns None once the run has finished, or the number of the signal that interrupted it."""
    device, directory = choose_device(config.learner.device), start.directory
    torch.set_flush_denormal(True)
    sys.setswitchinterval(0.001)  # A grant shouldn't wait the default 5 ms for the update loop.
    supervisor = Supervisor()
    clock.start()

    with ExitStack() as stack:
        incarnation = stack.enter_context(
            directory.claim(
                config, start.wait_seconds, start.resume_from, provenance(config, device)
            )
        )
        on_stop_signal(supervisor.interrupt)
        resumed = incarnation.resumed
        log.info("this is incarnation %d", incarnation.number)
        if resumed:
            log.info("resuming from checkpoint %s", resumed.name)
        initial_checkpoint = None if resumed else _initial_checkpoint(config)
        evaluations = Evaluations(config.evaluation)
        first = _starting_progress(config, resumed)
        run_progress = RunProgress(config, first)
        reporter = Reporter(config, directory, incarnation.number, run_progress, evaluations)
        frontend = Frontend(
            config, incarnation, run_progress, reporter, evaluations, listener, stores, supervisor
        )
        stack.enter_context(frontend.serving())
        writes = _Writes(directory, incarnation, reporter)

        if run_progress.stopped_by:
            directory.begin(incarnation)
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
                    rendezvous.lead(rank_address.host, config.learner.ranks, device, invite)
                trainer = Trainer(config, spaces, device, resumed)
                if initial_checkpoint:
                    trainer.start_from(initial_checkpoint)
                decoder = ChunkDecoder(config, spaces, trainer.algorithm.network)
                frontend.expect(decoder, trainer.may_be_infinite)
                trainer.copy_leader()
                checkpointer = Checkpointer(
                    config, directory, incarnation.number, trainer, run_progress, evaluations
                )
                prefetcher = BatchPrefetcher(frontend.shards, config, trainer, supervisor)
                with (
                    closing(checkpointer),
                    closing(prefetcher),
                    reporter.running(supervisor),
                    _saving_through_failures(checkpointer, run_progress, supervisor),
                ):
                    parts = (
                        trainer,
                        prefetcher,
                        frontend.publish,
                        checkpointer,
                        run_progress,
                        supervisor,
                    )
                    learn(*parts, writes.begin)
                    run_progress.close()
                    if run_progress.stopped_by:
                        _check_actors_worked(frontend, first, run_progress)
                        warn_if_no_update(
                            config, first, run_progress.progress(), run_progress.skipped_updates
                        )
                        writes.begin()
                    if writes.have_begun:
                        checkpointer.save(is_last=True)

        if not run_progress.stopped_by:
            if supervisor.ending_error and not supervisor.signal:
                raise supervisor.ending_error
            return supervisor.signal
        reporter.write_result(run_progress.stopped_by)
        frontend.finish(run_progress.stopped_by)
        return None


class _Writes:
    """A resumed run is left as it was until its first batch shows that its new config works."""

    def __init__(
        self, directory: RunDirectory, incarnation: Incarnation, reporter: Reporter
    ) -> None:
        self.have_begun = False
        self._directory, self._incarnation, self._reporter = directory, incarnation, reporter

    def begin(self) -> None:
        if not self.have_begun:
            self._directory.begin(self._incarnation)
            self._reporter.begin_writing()
            self.have_begun = True


def _starting_progress(config: Config, resumed: Checkpoint | None) -> Progress:
    if not resumed:
        return Progress()
    if task_of(resumed.config) == task_of(config):
        return resumed.progress
    log.warning("the environment's settings have changed, so earlier returns no longer count")
    return resumed.progress.without_returns()


def _check_actors_worked(frontend: Frontend, first: Progress, run_progress: RunProgress) -> None:
    """A run whose time ran out while its actors only failed has not finished."""
    if run_progress.env_steps == first.env_steps and (failure := frontend.actor_failure):
        kind = InputError if failure.is_bad_input else RunError
        raise kind(
            f"no actor sent any steps before stop.{run_progress.stopped_by}: {failure.cause}"
        )


@contextmanager
def _saving_through_failures(
    checkpointer: Checkpointer, run_progress: RunProgress, supervisor: Supervisor
) -> Iterator[None]:
    """Saves the work so far when another thread, or the user's code, fails.

    The loop's own `RunError`s mean diverged weights, a lost rank or a failed save, so they don't.
    """
    batches = run_progress.batches
    try:
        yield
    except BaseException as error:
        is_sound = error is supervisor.failure or not isinstance(error, RunError)
        if is_sound and run_progress.batches > batches:
            run_progress.close()
            with suppress(PronkError):
                checkpointer.save(is_last=True)
                checkpointer.close()
        raise


def _initial_checkpoint(config: Config) -> Checkpoint | None:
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
        raise supervisor.ending_error or error from None
