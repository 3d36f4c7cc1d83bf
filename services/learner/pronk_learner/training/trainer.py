"""Turns batches into updates, the same way for any algorithm, device and number of ranks."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.interface import Loss
from pronk.algorithms.optimizer import Optimizer
from pronk.algorithms.registry import algorithm_class
from pronk.algorithms.target import Target
from pronk.config.run import Config
from pronk.config.schedule import value_at
from pronk.connectors.batches import BatchPipeline
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.seeds import Purpose, derive_seeds
from pronk.data.spaces import Array, Spaces
from pronk.errors import RunError
from pronk.models.guard import guard_state
from pronk.models.precision import wants_bfloat16
from pronk.models.weights import assign_saved, snapshot, state_reader, users_buffers
from pronk.runs.checkpoint import Checkpoint
from pronk_learner.training.device import accelerate
from pronk_learner.training.outliers import OutlierWatch

_MOST_SKIPS_IN_A_ROW = 10
_UPDATES_BETWEEN_LOOKS = 16
_GUARDS = "guards."


class BatchStats(NamedTuple):
    """What training on one batch came to."""

    updates: list[dict[str, float]]
    """The diagnostics of each update that was made."""
    skipped: int
    """Updates left out because a number in them was not finite."""
    seconds: float
    outliers: int = 0
    warnings: Sequence[str] = ()


class UpdateStats(NamedTuple):
    """One update's diagnostics, still on the device."""

    names: tuple[str, ...]
    values: Tensor
    """One for each name, and then whether any rank is in a hurry."""

    def read(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=False))


class Trainer:
    """Holds the network and the optimizer. Its randomness follows from the seed and batch count."""

    def __init__(
        self, config: Config, spaces: Spaces, device: torch.device, resumed: Checkpoint | None
    ) -> None:
        self.spaces, self.device = spaces, device
        self.checks_each_update = device.type == "cpu"
        """To ask a GPU would stall it. So there, an update that isn't finite undoes its batch."""
        self._config = config
        torch.manual_seed(derive_seeds(config.seed, Purpose.INITIAL_WEIGHTS).item())
        self.algorithm = algorithm_class(config)(config, spaces).to(device)
        bfloat16 = wants_bfloat16(config.learner.precision, spaces, device)
        accelerate(self.algorithm, device, bfloat16=bfloat16, compiled=config.learner.compile)
        # Ranks must make the same step, and their CPUs may not all have bfloat16.
        same_precision_on_all_ranks = config.learner.ranks == 1 or device.type == "cuda"
        self._network = self.algorithm.network
        self._read_weights = state_reader(self._network)
        self._optimizer = Optimizer(
            config.algo,
            {name: x for name, x in self._network.named_parameters() if x.requires_grad},
            self._network.hidden_weights(),
            self._network.value_only_parameters(),
            torch.bfloat16 if bfloat16 and same_precision_on_all_ranks else torch.float32,
        )
        self._connectors = BatchPipeline(config, spaces).to(device)
        self._skips_in_a_row = 0
        self._outliers = OutlierWatch(self._network, self._connectors)
        self.may_be_infinite = {
            *users_buffers(self._network),
            *users_buffers(self.algorithm, "algorithm."),
            *users_buffers(self._connectors, "connectors."),
        }
        if resumed:
            assign_saved(self._read_weights(), resumed.network, resumed.name)
            _load_training(self._training_tensors(), resumed.training, resumed.name)

    def start_from(self, initial_checkpoint: Checkpoint) -> None:
        """Takes another run's network, and the scale of rewards that its values are in."""
        name = f"{initial_checkpoint.name} of init.run_dir"
        assign_saved(self._read_weights(), initial_checkpoint.network, name)
        if initial_checkpoint.config.connectors.batch == self._config.connectors.batch:
            own = self._connectors.state_dict(prefix="connectors.")
            assign_saved(
                own, {key: x for key, x in initial_checkpoint.training.items() if key in own}, name
            )
        for target in (x for x in self.algorithm.modules() if isinstance(x, Target)):
            target.catch_up(self._network)

    def copy_leader(self) -> None:
        """Every rank calls this once, and then has rank 0's state."""
        ranks.copy_from_leader(self._state().values(), self.device)

    def train(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool] = bool
    ) -> BatchStats:
        """Makes a batch's updates. The counts are of what has been trained on before it.

        Once `hurry()` is true on any rank, all soon leave out the rest of the batch's updates.
        """
        start, lr = time.perf_counter(), value_at(self._config.algo.lr, trained_steps)
        before, all_stats = self.update(batch, batches, trained_steps, should_stop)
        tried = [x.read() for x in all_stats]
        if before and not all(map(_is_finite, tried)):
            self._restore(before)
            judged = [next(x for x in tried if not _is_finite(x))]
        else:
            judged = tried
        self._count_skips(judged)
        made = [{**x, "lr": lr} for x in judged if _is_finite(x)]
        outliers, warnings = self._outliers.collect()
        return BatchStats(
            made, len(tried) - len(made), time.perf_counter() - start, outliers, warnings
        )

    def update(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool]
    ) -> tuple[dict[str, Tensor], list[UpdateStats]]:
        """All of `train` that only queues work for a GPU. There it also copies the state before."""
        batch = self._connectors(batch)
        self._connectors.write_reward_unit(self._network.reward_unit)
        self._network.value_scale.reward_size.copy_(self._connectors.reward_size)
        before = {} if self.checks_each_update else snapshot(self._state())
        all_stats = self._make_updates(batch, batches, trained_steps, should_stop)
        # Only now, so that all the updates standardise as the newest weights' actors did.
        ends = batch.terminated | batch.truncated
        self._network.inputs.observe(batch.observations, batch.valid, ends)
        return before, all_stats

    def _make_updates(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool]
    ) -> list[UpdateStats]:
        random = np.random.default_rng(derive_seeds(self._config.seed, Purpose.SHUFFLING, batches))
        all_stats = []
        for minibatch in self.algorithm.minibatches(batch, trained_steps, random):
            loss = self.algorithm.loss(minibatch, trained_steps)
            all_stats.append(stats := self._differentiate(loss, should_stop()))
            if not self.checks_each_update or _is_finite(stats.read()):
                self._optimizer.step(value_at(self._config.algo.lr, trained_steps))
                self.algorithm.after_update(minibatch, loss)
            if self._must_stop(stats, len(all_stats), should_stop):
                break
        return all_stats

    def _must_stop(self, stats: UpdateStats, updates: int, should_stop: Callable[[], bool]) -> bool:
        """One rank knows by itself. Several must agree, which on a GPU costs a sync."""
        if ranks.count() == 1:
            return should_stop()
        reads = self.checks_each_update or updates % _UPDATES_BETWEEN_LOOKS == 0
        return reads and bool(stats.values[-1])

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's state."""
        return snapshot(self._read_weights())

    def training_state(self) -> dict[str, Tensor]:
        """A copy of all the rest that a checkpoint needs."""
        return snapshot(self._training_tensors())

    def _training_tensors(self) -> dict[str, Tensor]:
        optimizer = {f"optimizer.{name}": x for name, x in self._optimizer.state.items()}
        own = self.algorithm.state_dict(prefix="algorithm.")
        own = {name: x for name, x in own.items() if not name.startswith("algorithm.network.")}
        guards = guard_state(self._network, f"{_GUARDS}network.")
        guards |= guard_state(self._connectors, f"{_GUARDS}connectors.")
        return optimizer | own | self._connectors.state_dict(prefix="connectors.") | guards

    def _state(self) -> dict[str, Tensor]:
        return self._read_weights() | self._training_tensors()

    def _restore(self, before: dict[str, Tensor]) -> None:
        for name, tensor in self._state().items():
            tensor.copy_(before[name])

    def _differentiate(self, loss: Loss, should_stop: bool) -> UpdateStats:
        """Leaves the clipped gradients. They, and what it returns, are the same on all ranks."""
        gradients = self._optimizer.differentiate(loss.total)
        flag = loss.total.new_full((), should_stop)
        scalars = torch.stack([*loss.diagnostics.values(), loss.total, flag]).detach()
        ranks.average([*gradients, scalars])
        norm = self._optimizer.clip()
        return UpdateStats(
            ("grad_norm", *loss.diagnostics, "loss"), torch.cat([norm.view(1), scalars])
        )

    def _count_skips(self, updates: list[dict[str, float]]) -> None:
        """Raises once too many in a row have not been finite."""
        for diagnostics in updates:
            self._skips_in_a_row = 0 if _is_finite(diagnostics) else self._skips_in_a_row + 1
            if self._skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
                culprits = [name for name, x in diagnostics.items() if not math.isfinite(x)]
                raise RunError(
                    f"{_MOST_SKIPS_IN_A_ROW} updates in a row were not finite, in "
                    f"{', '.join(culprits)}; lower algo.lr, or scale the rewards and observations"
                )


def _load_training(tensors: Mapping[str, Tensor], saved: Mapping[str, Array], name: str) -> None:
    """A checkpoint of format 1 has no guards, which then start afresh."""
    wanted = {key: x for key, x in tensors.items() if key in saved or not key.startswith(_GUARDS)}
    assign_saved(wanted, saved, name)


def _is_finite(diagnostics: dict[str, float]) -> bool:
    return math.isfinite(diagnostics["loss"] + diagnostics["grad_norm"])
