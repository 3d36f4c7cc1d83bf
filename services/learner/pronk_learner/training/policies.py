"""Trains several policies, each with its own algorithm, on their columns of the same batches."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import torch
from torch import Tensor

from pronk.config.run import Config
from pronk.data.batch import Batch
from pronk.data.chunk import POLICY
from pronk.data.nesting import prefixed, unprefixed
from pronk.data.seats import weights_prefix
from pronk.data.spaces import STATE, Spaces
from pronk.errors import InputError
from pronk.runs.checkpoint import Checkpoint
from pronk_learner.state.progress import BatchStats
from pronk_learner.training.trainer import Trainer

Value = TypeVar("Value")


class PolicyTrainers:
    """A `Trainer` for each policy, behind the interface of one.

    Each gets the whole batch, with the other policies' steps marked as not valid. Its updates so
    keep one shape, which graphs and ranks need.
    """

    def __init__(
        self, config: Config, spaces: Spaces, device: torch.device, resumed: Checkpoint | None
    ) -> None:
        self.spaces, self.device = spaces, device
        saved = resumed.each_policy() if resumed else [None] * len(spaces.policies)
        self._trainers = [
            Trainer(config, own, device, saved[i], i) for i, own in enumerate(spaces.policies)
        ]
        self._trained = {
            i: self._trainers[i]
            for i, name in enumerate(spaces.env.policies)
            if name not in config.env.frozen_policies
        }
        self.networks = [trainer.algorithm.network for trainer in self._trainers]
        self.buffers = _joined(trainer.buffers for trainer in self._trainers)
        self.can_audit = self._trainers[0].can_audit
        self.may_be_infinite = {*_joined(dict.fromkeys(x.may_be_infinite) for x in self._trainers)}

    @property
    def has_unread(self) -> bool:
        return any(trainer.has_unread for trainer in self._trainers)

    def start_from(self, other: Checkpoint) -> None:
        """Gives each policy the weights of the same name, or else the other run's only ones."""
        theirs, ours = other.spaces.env.policies, self.spaces.env.policies
        if theirs and theirs.keys() != ours.keys():
            raise InputError(
                f"init.run_dir has the policies {', '.join(theirs)}, and this run {', '.join(ours)}"
            )
        saved = dict(zip(theirs, other.each_policy(), strict=False))
        for name, trainer in zip(ours, self._trainers, strict=True):
            trainer.start_from(saved.get(name, other))

    def copy_leader(self) -> None:
        for trainer in self._trainers:
            trainer.copy_leader()

    def follow_schedules(self, schedules_json: str) -> None:
        for trainer in self._trainers:
            trainer.follow_schedules(schedules_json)

    def train(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool] = bool
    ) -> BatchStats:
        return _total(
            trainer.train(self._own(batch, i), batches, trained_steps, should_stop)
            for i, trainer in self._trained.items()
        )

    def finish(self) -> BatchStats:
        return _total(trainer.finish() for trainer in self._trainers)

    def weights(self) -> dict[str, Tensor]:
        return _joined(trainer.weights() for trainer in self._trainers)

    def training_state(self) -> dict[str, Tensor]:
        return _joined(trainer.training_state() for trainer in self._trainers)

    def divergence(self, batch: Batch, weights: Mapping[str, Tensor]) -> float:
        return max(
            trainer.divergence(self._own(batch, i), unprefixed(weights_prefix(i), weights))
            for i, trainer in self._trained.items()
        )

    def _own(self, batch: Batch, policy: int) -> Batch:
        prefix = [*self.spaces.each_policy()][policy]
        state = {name: x for name, x in batch.observations.items() if name == STATE}
        is_own = batch.extras[POLICY] == policy
        return batch._replace(
            observations=unprefixed(prefix, batch.observations) | state,
            actions=unprefixed(prefix, batch.actions),
            log_probs=batch.log_probs.where(is_own, 0.0),
            valid=batch.valid & is_own,
            extras={name: batch.extras[name] for name in self.networks[policy].extra_shapes},
        )


AnyTrainer = Trainer | PolicyTrainers


def make_trainer(
    config: Config, spaces: Spaces, device: torch.device, resumed: Checkpoint | None
) -> AnyTrainer:
    return (PolicyTrainers if spaces.policies else Trainer)(config, spaces, device, resumed)


def _joined(each: Iterable[Mapping[str, Value]]) -> dict[str, Value]:
    named = (prefixed(weights_prefix(i), tensors) for i, tensors in enumerate(each))
    return {name: x for tensors in named for name, x in tensors.items()}


def _total(each: Iterable[BatchStats]) -> BatchStats:
    updates, skipped, seconds, outliers, warnings = zip(*each, strict=True)
    return BatchStats(
        [update for own in updates for update in own],
        sum(skipped),
        sum(seconds),
        sum(outliers),
        [warning for own in warnings for warning in own],
    )
