"""Saves checkpoints without holding up the update loop."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

import safetensors.numpy

from pronk.errors import OutageError
from pronk.models.weights import to_arrays
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.directory import Incarnation, RunDirectory
from pronk.runs.progress import Progress
from pronk.runtime.metrics import timed
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.ingest.graphs import step_graphs
from pronk_learner.state import metrics
from pronk_learner.state.events import CheckpointEvaluated, CheckpointSaved, TrainingBegan
from pronk_learner.state.intervals import passes_multiple
from pronk_learner.state.shared import SharedState
from pronk_learner.training.policies import AnyTrainer
from pronk_learner.training.saved_replay import is_replay_due, save_replay

log = logging.getLogger(__name__)

_FINAL_RETRY_SECONDS = 10
_SECONDS_TO_REPLACE_AN_ACTOR = 5
_SHARE_OF_TIME_FOR_EXTRAS = 0.05


class Checkpointer:
    """Copies the state between two batches, and writes the copy on another thread."""

    def __init__(
        self,
        directory: RunDirectory,
        incarnation: Incarnation,
        trainer: AnyTrainer,
        evaluations: Evaluations,
        state: SharedState,
    ) -> None:
        self._saved_config = config = incarnation.config
        self._directory, self._checkpoints = directory, directory.checkpoints
        self._incarnation = incarnation
        self._trainer = trainer
        self._graphs = step_graphs(config, trainer.spaces, *trainer.networks)
        self._run_progress, self._events, self._supervisor = state
        self._has_begun = False
        self._evaluations = evaluations
        self._writer = ThreadPoolExecutor(1, "checkpointer")
        self._writing: Future[None] | None = None
        self._saved_at = time.monotonic()
        self._saved_batches, self._saved_steps = state.progress.batches, state.progress.env_steps
        self._best: Progress | None = state.progress.snapshot()
        self._save_seconds = 0.0
        metrics.CHECKPOINT_PERIOD.set(config.checkpoint.every_seconds)

    def begin_writing(self) -> None:
        """Allows writes to the run directory from now on.

        A resumed run is left untouched until its first batch shows that the new config works.
        """
        if not self._has_begun:
            self._directory.begin(self._incarnation)
            self._events.emit(TrainingBegan())
            self._has_begun = True

    def save_last(self) -> None:
        """Saves the final checkpoint, retrying for a while if the storage is unreachable."""
        if self._has_begun:
            self._save(is_last=True)

    def evaluate_last(self) -> None:
        """Waits for the evaluation of a finished run's last checkpoint, while there are actors."""
        if self._writing:
            self._writing.result()
        if not self._evaluations.is_last:
            return
        log.info("evaluating the last checkpoint")
        seen_actors_at = time.monotonic()
        while (job := self._evaluations.job) and not job.result:
            if self._run_progress.actors:
                seen_actors_at = time.monotonic()
            is_deserted = time.monotonic() > seen_actors_at + _SECONDS_TO_REPLACE_AN_ACTOR
            if is_deserted or self._supervisor.interrupted():
                log.warning("checkpoint %s has not been evaluated", job.name)
                return
            time.sleep(0.005)
        self._save_evaluation()
        self._wait_for_write()

    def is_due(self) -> bool:
        rules, steps = self._run_progress.config.checkpoint, self._run_progress.env_steps
        due = (
            time.monotonic() - self._saved_at >= rules.every_seconds
            or passes_multiple(self._saved_steps, steps, rules.every_steps)
            or self._evaluations.is_due(steps)
            or self._has_news()
        )
        return due and not self._writing and self._run_progress.batches > self._saved_batches

    def save_if_due(self) -> None:
        """Starts saving a checkpoint if one is due.

        Also raises the previous write's error, unless that was a temporary storage outage.
        """
        if self._writing and self._writing.done():
            self._wait_for_write()
        if not self._writing:
            self._save_evaluation()
        if self.is_due():
            self._save(is_last=False)

    def _has_news(self) -> bool:
        """Whether settings have changed or the score is the best so far, and a save is cheap.

        With evaluation on, that picks the best instead, except in self-play.
        """
        config = self._run_progress.config
        decides = config.self_play.enabled or not config.evaluation.is_on
        is_best = decides and self._run_progress.outscores(self._best)
        if not is_best and config is self._saved_config:
            return False
        return time.monotonic() - self._saved_at >= self._save_seconds / _SHARE_OF_TIME_FOR_EXTRAS

    def _save(self, *, is_last: bool) -> None:
        self._wait_for_write()
        if is_last:
            self._save_evaluation()
            self._wait_for_write()
        with self._run_progress.transaction:
            progress, config = self._run_progress.snapshot(), self._run_progress.config
            opponents = dict(league.weights) if (league := self._run_progress.league) else {}
            if config.env.attributes != self._saved_config.env.attributes:
                self._best = None
            if self._run_progress.outscores(self._best):
                self._best = progress
        if is_last:
            is_candidate = config.evaluation.is_on and bool(self._run_progress.stopped_by)
        else:
            is_candidate = self._evaluations.begin(progress.env_steps)
        has_replay = is_replay_due(config, is_last=is_last)
        network, training = self._trainer.weights(), self._trainer.training_state()
        self._saved_at, self._saved_batches = time.monotonic(), progress.batches
        self._saved_config, self._saved_steps = config, progress.env_steps
        metrics.CHECKPOINT_PERIOD.set(config.checkpoint.every_seconds)

        def write() -> None:
            rules, spaces = config.checkpoint, self._trainer.spaces
            with timed(metrics.CHECKPOINTING):
                played, rest = (
                    to_arrays(x, self._trainer.may_be_infinite) for x in (network, training)
                )
                checkpoint = Checkpoint(
                    config, spaces, progress, played, rest, opponents=opponents, graphs=self._graphs
                )
                name = self._checkpoints.save(checkpoint, self._incarnation.number)
                if is_candidate:
                    weights = safetensors.numpy.save(played)
                    self._evaluations.offer(
                        name, progress.env_steps, weights, progress.return_mean, is_last=is_last
                    )
                pinned = self._evaluations.candidate
                self._checkpoints.prune(rules.keep, rules.keep_every_seconds, pinned)
                if has_replay:
                    files = self._directory.replay
                    save_replay(self._trainer.buffers, config, name, progress.env_steps, files)
            self._save_seconds = time.monotonic() - self._saved_at
            self._events.emit(CheckpointSaved(name))

        def write_through_outages() -> None:
            deadline = time.monotonic() + _FINAL_RETRY_SECONDS
            while time.monotonic() < deadline:
                with suppress(OutageError):
                    return write()
                time.sleep(1)
            return write()

        self._writing = self._writer.submit(write_through_outages if is_last else write)
        if has_replay:  # There may be no room for a copy, so training waits.
            wait([self._writing])

    def close(self) -> None:
        """Waits for the write in progress, and raises if it fails."""
        self._writer.shutdown()
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _save_evaluation(self) -> None:
        def write(done: CheckpointEvaluated) -> None:
            self._events.emit(done)
            self._checkpoints.save_evaluation(done.name, done.result)

        if done := self._evaluations.collect():
            self._run_progress.record_evaluation(done.result)
            self._writing = self._writer.submit(write, done)

    def _wait_for_write(self) -> None:
        writing, self._writing = self._writing, None
        try:
            if writing:
                writing.result()
        except OutageError as error:
            log.warning("%s; the next checkpoint will be tried as usual", error)
            metrics.CHECKPOINT_FAILURES.inc()
            self._saved_batches, self._save_seconds = -1, time.monotonic() - self._saved_at
