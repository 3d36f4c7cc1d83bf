"""Sets up, runs and shuts down one incarnation of the learner, or of its leader.

An incarnation lasts from one start of the learner to its exit. Each resume begins a new one.
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import torch

from pronk.acting.step import PolicyStep
from pronk.config.agent_checks import check_agents
from pronk.config.run import Config, InitConfig
from pronk.data.chunk import Shapes
from pronk.data.layouts import has_pixels
from pronk.data.spaces import EnvSpaces, Spaces
from pronk.datasets.episodes import Dataset
from pronk.datasets.reading import read_dataset
from pronk.errors import InputError, LostRankError, PronkError, RunError
from pronk.models.distributions import collapsed_entropy
from pronk.recipes.recipe import Recipe
from pronk.runs.checkpoint import Checkpoint, task_of
from pronk.runs.directory import Incarnation, RunDirectory
from pronk.runs.progress import Progress
from pronk.runtime.address import Address
from pronk.runtime.program import on_stop_signal
from pronk.runtime.rpc import Listener
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.frontend import Frontend
from pronk_learner.ingest.graphs import graph_answers
from pronk_learner.loop import learn
from pronk_learner.outputs.advice import warn_if_no_update, warn_of_ended_schedules
from pronk_learner.outputs.checkpointer import Checkpointer
from pronk_learner.outputs.listeners import making_listeners
from pronk_learner.outputs.provenance import provenance
from pronk_learner.outputs.reporter import Reporter
from pronk_learner.ranks import rendezvous
from pronk_learner.state import clock, metrics
from pronk_learner.state.events import EventListener, EventStream, RunFinished
from pronk_learner.state.league import League
from pronk_learner.state.progress import RunProgress
from pronk_learner.state.shared import SharedState
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.audit import Auditor
from pronk_learner.training.device import choose_device, describe_device
from pronk_learner.training.from_logs import LoggedTraining
from pronk_learner.training.offline import LoggedBatches
from pronk_learner.training.opponents import check_opponents, opponent_weights
from pronk_learner.training.policies import AnyTrainer, make_trainer
from pronk_learner.training.prefetcher import BatchPrefetcher
from pronk_learner.training.saved_replay import restore_replay
from pronk_learner.training.trainer import Trainer

log = logging.getLogger(__name__)


class Options(NamedTuple):
    """The settings that come from the learner's flags rather than from the run's config."""

    directory: RunDirectory
    lock_wait_seconds: float
    resume_from: str
    listener: Listener
    stores: Sequence[Address]
    host: str
    """The address by which the other ranks reach this one."""
    watchers: int = 0
    """How many callers of `Watch` must be there before training begins."""


def run_learner(config: Config, recipe: Recipe, options: Options) -> int | None:
    """Claims the run directory and trains.

    Returns None once the run has finished, or the number of the signal that interrupted it.
    """
    device = choose_device(config.learner.device)
    log.info("the learner is on %s", describe_device(device))
    torch.set_flush_denormal(True)
    sys.setswitchinterval(0.001)  # A grant shouldn't wait the default 5 ms for the update loop.
    clock.start()
    claim = options.lock_wait_seconds, options.resume_from, provenance(config, device)
    with (
        options.directory.claim(config, *claim, recipe) as incarnation,
        making_listeners(options.directory, incarnation) as listeners,
    ):
        return _Learner(incarnation, options, device, listeners).run()


class _Learner:
    """Builds the objects that the loop in loop.py needs, and cleans up after it."""

    def __init__(
        self,
        incarnation: Incarnation,
        options: Options,
        device: torch.device,
        listeners: Sequence[EventListener],
    ) -> None:
        self._incarnation, self._options, self._device = incarnation, options, device
        self._config = config = incarnation.config
        supervisor = Supervisor()
        resumed = incarnation.resumed
        on_stop_signal(supervisor.interrupt)
        log.info("this is incarnation %d", incarnation.number)
        if resumed:
            log.info("resuming from checkpoint %s", resumed.name)
        self._dataset: Dataset | None = None
        self._initial_checkpoint = None if resumed else _initial_checkpoint(config.init)
        if config.env.frozen_policies and not (resumed or self._initial_checkpoint):
            log.warning("without init.run_dir, env.frozen_policies play with untrained weights")
        self._task_changed = bool(resumed and _task(resumed.config) != _task(config))
        self._start = resumed.progress if resumed else Progress()
        if self._task_changed:
            log.warning(
                "the %s settings have changed, so earlier returns no longer count",
                "environment's or self-play's" if config.self_play.enabled else "environment's",
            )
            self._start = self._start.without_returns()

        league = None
        if config.self_play.enabled:
            league = League(config, self._start, opponent_weights(config, resumed))
        progress = RunProgress(config, self._start, league)
        self._state = SharedState(progress, EventStream(), supervisor)
        for listener in listeners:
            self._state.events.subscribe(listener)
        self._frontend = Frontend(incarnation, options.listener, options.stores, self._state)
        self._reporter = Reporter(config, incarnation.number, self._state)

    def run(self) -> int | None:
        progress, events, supervisor = self._state
        with self._frontend.serving():
            if progress.stopped_by:
                self._finish_without_training(progress.stopped_by)
            elif spaces := self._wait_for_spaces():
                try:
                    self._train(self._make_trainer(spaces))
                # A rank's own error report says more than the broken connection does.
                except LostRankError as error:
                    raise supervisor.ending_error or error from None

            if progress.stopped_by:
                events.emit(RunFinished(progress.stopped_by))
                self._frontend.finish(progress.stopped_by)
                return None
            if supervisor.ending_error and not supervisor.signal:
                raise supervisor.ending_error
            return supervisor.signal

    def _wait_for_spaces(self) -> Spaces | None:
        """The first actor brings them, unless the run has a checkpoint or no environment."""
        config = self._config
        if not config.has_env:
            resumed = self._incarnation.resumed
            own = self._read_dataset(resumed.spaces.env if resumed else None).spaces
            self._frontend.use_spaces(PolicyStep(config, own).spaces)
        return self._frontend.wait_until_ready(self._options.watchers)

    def _read_dataset(self, spaces: EnvSpaces | None) -> Dataset:
        config = self._config
        self._dataset = self._dataset or read_dataset(
            config.dataset.path,
            spaces,
            config.env.ignore_parts,
            needs_rewards=config.algo.name != "bc",
        )
        return self._dataset

    def _finish_without_training(self, stopped_by: str) -> None:
        """A run that is already at a stop condition keeps its config, since no batch tests it."""
        directory, incarnation = self._options.directory, self._incarnation
        resumed = incarnation.resumed
        if incarnation.is_rewind or not resumed:
            directory.begin(incarnation)
            return
        kept = resumed.config.model_copy(update={"stop": self._config.stop})
        if not directory.result():
            directory.begin(incarnation._replace(given=kept, recipe=None))
        if kept != self._config:
            log.warning(
                "the run has already reached stop.%s, so it made no update and keeps its earlier "
                "settings; raise that to train with the new ones",
                stopped_by,
            )

    def _make_trainer(self, spaces: Spaces) -> AnyTrainer:
        """Joins the other ranks, and gives them all the same starting state."""
        config, device = self._config, self._device
        log.info("training on %s with %s", device, spaces.env)
        metrics.COLLAPSED_ENTROPY.set(collapsed_entropy(spaces))
        if config.learner.ranks > 1:
            invite = partial(self._frontend.invite, spaces, device.type)
            rendezvous.lead(self._options.host, config.learner.ranks, device, invite)
        trainer = make_trainer(config, spaces, device, self._incarnation.resumed)
        if resumed := self._incarnation.resumed:
            restore_replay(trainer.buffers, config, resumed, self._options.directory.replay)
        if self._initial_checkpoint:
            trainer.start_from(self._initial_checkpoint)
        if league := self._state.progress.league:
            check_opponents(league.weights, trainer.weights())
        decoder = ChunkDecoder(config, spaces, Shapes.of_all(trainer.networks))
        self._frontend.expect(decoder, trainer.may_be_infinite)
        trainer.copy_leader()
        self._frontend.serve_graphs(graph_answers(config, spaces, *trainer.networks))
        return trainer

    def _train(self, trainer: AnyTrainer) -> None:
        config, state, frontend = self._config, self._state, self._frontend
        logged = self._learn_from_logs(trainer) if config.dataset.path else None
        checkpointer = Checkpointer(
            self._options.directory, self._incarnation, trainer, frontend.evaluations, state
        )
        if resumed := self._incarnation.resumed:
            warn_of_ended_schedules(config, resumed.config, self._start)
        else:
            checkpointer.begin_writing()
        auditor = Auditor(config, trainer, partial(self._use_float32, trainer))
        prefetcher = (
            LoggedBatches(logged, state.progress)
            if logged
            else BatchPrefetcher(frontend.shards, config, trainer, state.supervisor)
        )
        with (
            closing(checkpointer),
            closing(prefetcher),
            self._reporter.running(),
            self._saving_through_failures(checkpointer),
        ):
            learn(trainer, prefetcher, frontend, checkpointer, auditor, state)
            state.progress.close()
            if isinstance(prefetcher, LoggedBatches):
                prefetcher.measure()
            if state.progress.stopped_by:
                self._check_work_was_done()
                checkpointer.begin_writing()
            checkpointer.save_last()
            checkpointer.evaluate_last()

    def _learn_from_logs(self, trainer: AnyTrainer) -> LoggedTraining | None:
        """Gives the trainer the data set, and returns it if the loop is to take batches from it."""
        config = self._config
        check_agents(config, trainer.spaces.env)
        assert isinstance(trainer, Trainer)
        if self._start.batches and not (config.is_offline or trainer.buffers):
            return None  # It has had its head start.
        logged = LoggedTraining(config, trainer, self._read_dataset(trainer.spaces.env).episodes)
        self._dataset = None
        if config.is_offline:
            return logged
        if not self._start.batches:
            logged.give_head_start(self._state.supervisor.interrupted)
        return None

    def _use_float32(self, trainer: AnyTrainer) -> bool:
        """Has the actors play the exact weights from now on. Returns whether that is a change."""
        config = self._config
        rounds_weights = config.learner.publish_precision != "float32"
        has_images = has_pixels(trainer.spaces, config.model.detect_layouts)
        exact_precisions = ["float32"] if has_images else ["float32", "auto"]
        if not rounds_weights and config.actors.precision in exact_precisions:
            return False
        actors = config.actors.model_copy(update={"precision": "float32"})
        exact = config.model_copy(update={"actors": actors})
        self._frontend.serve_graphs(graph_answers(exact, trainer.spaces, *trainer.networks))
        self._frontend.use_float32()
        return True

    def _check_work_was_done(self) -> None:
        """Raises if the actors only failed until time ran out, and warns if no update was made."""
        progress, failure = self._state.progress, self._frontend.actor_failure
        if failure and progress.env_steps == self._start.env_steps:
            kind = InputError if failure.is_bad_input else RunError
            raise kind(
                f"no actor sent any steps before stop.{progress.stopped_by}: {failure.cause}"
            )
        warn_if_no_update(
            self._config.algo, self._start, progress.snapshot(), progress.skipped_updates
        )

    @contextmanager
    def _saving_through_failures(self, checkpointer: Checkpointer) -> Iterator[None]:
        """Saves the work so far when another thread, or the user's code, fails.

        Nothing is saved after one of the loop's own `RunError`s, which mean diverged weights, a
        lost rank or a failed save.
        """
        progress, _, supervisor = self._state
        try:
            yield
        except BaseException as error:
            can_save = error is supervisor.failure or not isinstance(error, RunError)
            if can_save and progress.batches > self._start.batches:
                progress.close()
                with suppress(PronkError):
                    checkpointer.save_last()
                    checkpointer.close()
            raise


def _task(config: Config) -> tuple[object, ...]:
    return task_of(config), config.env.attributes


def _initial_checkpoint(config: InitConfig) -> Checkpoint | None:
    """Loads the checkpoint that `init.run_dir` names, if it is set."""
    if not config.run_dir:
        return None
    try:
        checkpoint = RunDirectory(config.run_dir).checkpoints.load(config.checkpoint)
    except InputError as error:
        raise InputError(f"init.run_dir: {error}") from None
    log.info("starting from checkpoint %s of %s", checkpoint.name, config.run_dir)
    return checkpoint
