"""Checks now and then that the actors play the policy that the learner takes them to play.

A chunk has the log-probabilities that its actor sampled from. With the same weights, the learner
must get the same ones. If it doesn't, whatever the cause, the run is learning from another policy.
"""

import logging
from collections.abc import Callable

from torch import Tensor

from pronk.config.run import Config
from pronk.data.batch import Batch
from pronk.errors import InputError
from pronk_learner.training.policies import AnyTrainer
from pronk_learner.training.prefetcher import Shard

log = logging.getLogger(__name__)

_FEWEST_BATCHES_BETWEEN = 8
_MOST_BATCHES_BETWEEN = 256
_MOST_UNROLLS = 8
_DIVERGENCE_TO_FALL_BACK = 0.01
"""It is about the size of one batch's change to the policy, and far above int8's usual error."""
_DIVERGENCE_TO_STOP = 0.1
_FAILURES_TO_STOP = 3


class Auditor:
    """Keeps a copy of one version of the weights, until a batch has unrolls that it played."""

    def __init__(
        self, config: Config, trainer: AnyTrainer, use_float32: Callable[[], bool]
    ) -> None:
        """`use_float32` ends any rounding for the actors, and returns whether there was some."""
        self._trainer = trainer
        self._use_float32 = use_float32
        # A client's unroll may have been played with several versions.
        self._can_audit = trainer.can_audit and not config.has_clients
        self._may_fall_back = not config.reproducible  # Timing would decide when that happens.
        self._most_unrolls = max(_MOST_UNROLLS, len(trainer.spaces.env.agents))
        self._version = 0
        self._weights: dict[str, Tensor] = {}
        self._due_at = _FEWEST_BATCHES_BETWEEN
        self._failures = 0

    def note_published(self, batches: int) -> None:
        if self._can_audit and not self._weights and batches >= self._due_at:
            self._version = batches
            self._weights = self._trainer.weights()

    def check(self, batch: Batch, shard: Shard) -> None:
        if not (self._weights and shard.versions):
            return
        if self._version in shard.versions:
            first = shard.versions.index(self._version)
            following = shard.versions[first : first + self._most_unrolls]
            count = next((i for i, x in enumerate(following) if x != self._version), len(following))
            self._judge(self._trainer.divergence(batch.columns(first, count), self._weights))
            gap = min(max(shard.batches // 4, _FEWEST_BATCHES_BETWEEN), _MOST_BATCHES_BETWEEN)
            self._due_at = shard.batches + (_FEWEST_BATCHES_BETWEEN if self._failures else gap)
            self._weights = {}
        elif min(shard.versions) > self._version:  # No actor has fetched that version.
            self._weights = {}

    def _judge(self, divergence: float) -> None:
        if divergence > _DIVERGENCE_TO_FALL_BACK and self._may_fall_back:
            self._may_fall_back = False
            if self._use_float32():
                log.warning(
                    "rounding has moved the actors' policy from the learner's by a KL divergence "
                    "of %.2g, so they now act in float32",
                    divergence,
                )
                return
        self._failures = self._failures + 1 if divergence > _DIVERGENCE_TO_STOP else 0
        if self._failures == _FAILURES_TO_STOP:
            raise InputError(
                "with the same weights, the actors and the learner give different probabilities "
                f"(a KL divergence of {divergence:.2g}), so training would go wrong; a network of "
                "your own must not be random, nor depend on the rest of its batch or on state "
                "outside its state_dict; otherwise set learner.precision, actors.precision and "
                "learner.publish_precision to float32"
            )
