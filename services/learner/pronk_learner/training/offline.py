"""Gives the loop batches of logged steps, in place of those that actors would send."""

from collections import Counter
from statistics import fmean

import torch

from pronk.data.batch import Batch
from pronk.data.chunk import Episodes
from pronk.models.policy_network import PolicyNetwork
from pronk.runs.summary import HELD_OUT_ACCURACY, HELD_OUT_ERROR
from pronk_learner.state.progress import RunProgress
from pronk_learner.training.from_logs import LoggedTraining
from pronk_learner.training.prefetcher import DeviceBatch, Shard

_BATCHES_BETWEEN_MEASURES = 16


class LoggedBatches:
    """It has the interface of `BatchPrefetcher`. The steps that it draws count as the run's."""

    def __init__(self, logged: LoggedTraining, progress: RunProgress) -> None:
        self._logged = logged
        self._progress = progress

    @property
    def has_more(self) -> bool:
        return self._progress.is_open

    def next_batch(self) -> DeviceBatch | None:
        progress = self._progress
        if progress.batches % _BATCHES_BETWEEN_MEASURES == 0:
            self.measure()
        batch, steps = self._logged.batch(progress.batches)
        schedules = progress.settings.schedules_json
        shard = Shard(
            progress.batches, progress.trained_steps, 0, [], Counter({0: steps}), schedules
        )
        with progress.transaction:
            if not progress.is_open:
                return None
            progress.record_chunk(0, steps, Episodes(), wire_bytes=0)
            progress.record_queued(0, [steps])
        return DeviceBatch(batch, shard)

    @torch.no_grad()
    def measure(self) -> None:
        """Holds the policy that a checkpoint would have against any held-out episodes."""
        trainer = self._logged.trainer
        if held_out := self._logged.held_out:
            with trainer.network_with(trainer.weights()) as network:
                self._progress.record_measures(agreement(network, held_out))

    def close(self) -> None:
        """It has no thread to wait for."""


@torch.no_grad()
def agreement(network: PolicyNetwork, batch: Batch) -> dict[str, float]:
    """Compares the policy's likeliest actions with those of a batch's steps."""
    observations = {name: x[:-1][batch.valid] for name, x in batch.observations.items()}
    chosen = network.distribution(network.policy(observations, {})[0]).mode()
    accuracies = []
    squares = []
    for name, x in chosen.items():
        taken = batch.actions[name][batch.valid]
        if x.is_floating_point():
            squares.append((x - taken).square().mean().item())
        else:
            accuracies.append((x == taken).float().mean().item())
    measures = {HELD_OUT_ACCURACY: fmean(accuracies)} if accuracies else {}
    return measures | ({HELD_OUT_ERROR: fmean(squares) ** 0.5} if squares else {})
