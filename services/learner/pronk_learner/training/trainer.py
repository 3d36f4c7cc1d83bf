"""Turns batches into updates, the same way for any algorithm, device and number of ranks."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.optimizer import Optimizer
from pronk.algorithms.registry import algorithm_class
from pronk.algorithms.target import Target
from pronk.config.run import Config
from pronk.config.schedule import value_at
from pronk.connectors.tasks import make_batch_pipeline
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.seeds import Purpose, derive_seeds
from pronk.data.spaces import Array, Spaces
from pronk.errors import RunError
from pronk.models.guard import guard_state
from pronk.models.precision import wants_bfloat16
from pronk.models.weights import assign_saved, snapshot, state_reader, users_buffers
from pronk.runs.checkpoint import Checkpoint
from pronk_learner.state.progress import BatchStats
from pronk_learner.training.device import accelerate
from pronk_learner.training.outliers import OutlierWatch

_MAX_SKIPS_IN_A_ROW = 10
_UPDATES_BETWEEN_STOP_CHECKS = 16
_GUARDS = "guards."


class UpdateStats(NamedTuple):
    """One update's loss and diagnostics, as one tensor that is still on the device."""

    names: tuple[str, ...]
    values: Tensor

    @classmethod
    def of(cls, loss: Loss) -> Self:
        return cls((*loss.diagnostics, "loss"), loss.scalars())

    def read(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))


class Trainer:
    """Runs an algorithm's updates, and handles NaNs, stopping and checkpoint state for it.

    Its randomness follows from the seed and the number of the batch, so a resume repeats it.
    """

    def __init__(
        self, config: Config, spaces: Spaces, device: torch.device, resumed: Checkpoint | None
    ) -> None:
        self.spaces, self.device = spaces, device
        self.checks_each_update = device.type == "cpu"
        """Reading the loss forces a GPU sync, so on a GPU we check once per batch and roll back."""
        self._config = config
        torch.manual_seed(derive_seeds(config.seed, Purpose.INITIAL_WEIGHTS).item())
        self.algorithm = algorithm_class(config)(config, spaces).to(device)
        bfloat16 = wants_bfloat16(config.learner.precision, config.model, spaces, device)
        accelerate(self.algorithm, device, bfloat16=bfloat16, compiled=config.learner.compile)
        self._network = self.algorithm.network
        self._read_weights = state_reader(self._network)
        # Ranks must make the same step, and their CPUs may not all have bfloat16.
        same_precision_on_all_ranks = config.learner.ranks == 1 or device.type == "cuda"
        muon_dtype = torch.bfloat16 if bfloat16 and same_precision_on_all_ranks else torch.float32
        self.optimizers = _make_optimizers(self.algorithm, muon_dtype)
        self._connectors = make_batch_pipeline(config, spaces).to(device)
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

    def start_from(self, other: Checkpoint) -> None:
        """Loads another run's network, and the reward scale that its values were learned in."""
        name = f"{other.name} of init.run_dir"
        assign_saved(self._read_weights(), other.network, name)
        if other.config.connectors.batch == self._config.connectors.batch:
            own = self._connectors.state_dict(prefix="connectors.")
            assign_saved(own, {key: x for key, x in other.training.items() if key in own}, name)
        for module in self.algorithm.modules():
            if isinstance(module, Target) and type(module.network) is type(self._network):
                module.catch_up(self._network)

    def copy_leader(self) -> None:
        """Copies the leader's state to this rank. Every rank must call it once."""
        ranks.copy_from_leader(self._state().values(), self.device)

    def train(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool] = bool
    ) -> BatchStats:
        """Makes the updates for one batch. `batches` and `trained_steps` are the totals so far.

        Once `should_stop()` is true on any rank, all ranks soon skip the remaining updates.
        """
        start, lr = time.perf_counter(), value_at(self._config.algo.lr, trained_steps)
        rollback, all_stats = self.launch_updates(batch, batches, trained_steps, should_stop)
        updates = [stats.read() for stats in all_stats]
        if rollback and not all(map(_is_finite, updates)):
            self._restore(rollback)
            updates = [next(x for x in updates if not _is_finite(x))]
        self._count_skips(updates)
        applied = [{**x, "lr": lr} for x in updates if _is_finite(x)]
        skipped, seconds = len(all_stats) - len(applied), time.perf_counter() - start
        return BatchStats(applied, skipped, seconds, *self._outliers.collect())

    def launch_updates(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool]
    ) -> tuple[dict[str, Tensor], list[UpdateStats]]:
        """The part of `train` that doesn't wait for a GPU.

        Returns the state to roll back to, which is empty on a CPU, and each update's statistics.
        """
        batch = self._connectors(batch)
        units = self._network.task_units
        self._connectors.write_reward_unit(self._network.reward_unit if units is None else units)
        self._network.observe_reward_size(self._connectors.reward_size)
        self.algorithm.schedule_tensors.at(trained_steps)
        rollback = {} if self.checks_each_update else snapshot(self._state())
        random = np.random.default_rng(derive_seeds(self._config.seed, Purpose.SHUFFLING, batches))

        all_stats: list[UpdateStats] = []
        for minibatch in self.algorithm.minibatches(batch, trained_steps, random):
            loss = self.algorithm.update_step(minibatch, trained_steps, self.optimizers)
            all_stats.append(stats := UpdateStats.of(loss))
            if not self.checks_each_update or _is_finite(stats.read()):
                self.algorithm.after_update(minibatch, loss)
            is_check_due = ranks.count() == 1 or len(all_stats) % _UPDATES_BETWEEN_STOP_CHECKS == 0
            if is_check_due and ranks.any_of(should_stop(), self.device):
                break

        # Update the observation filters last, so the updates normalise as the actors did.
        ends = batch.terminated | batch.truncated
        self._network.inputs.observe(batch.observations, batch.valid, ends)
        return rollback, all_stats

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's state."""
        return snapshot(self._read_weights())

    def training_state(self) -> dict[str, Tensor]:
        """A copy of the rest of a checkpoint: optimizers, algorithm and connector state."""
        return snapshot(self._training_tensors())

    def _training_tensors(self) -> dict[str, Tensor]:
        optimizer = {
            f"optimizer.{key}" if name == "network" else f"optimizers.{name}.{key}": tensor
            for name, each in self.optimizers.items()
            for key, tensor in each.state.items()
        }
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

    def _count_skips(self, updates: list[dict[str, float]]) -> None:
        """Counts consecutive non-finite updates, and raises once there are too many."""
        for diagnostics in updates:
            self._skips_in_a_row = 0 if _is_finite(diagnostics) else self._skips_in_a_row + 1
            if self._skips_in_a_row >= _MAX_SKIPS_IN_A_ROW:
                culprits = [name for name, x in diagnostics.items() if not math.isfinite(x)]
                raise RunError(
                    f"{_MAX_SKIPS_IN_A_ROW} updates in a row were not finite, in "
                    f"{', '.join(culprits)}; lower algo.lr, or scale the rewards and observations"
                )


def _make_optimizers(algorithm: Algorithm[Any], muon_dtype: torch.dtype) -> dict[str, Optimizer]:
    lr, optimizers = algorithm.scheduled("lr", 0), {}
    for name, module in algorithm.trained_modules().items():
        optimizers[name] = Optimizer.for_module(algorithm.config, module, lr, muon_dtype)
        optimizers[name].norm_name = "grad_norm" if name == "network" else f"{name}_grad_norm"
    return optimizers


def _load_training(tensors: Mapping[str, Tensor], saved: Mapping[str, Array], name: str) -> None:
    """Loads the training state. Format 1 checkpoints have no outlier guards, so those reset."""
    wanted = {key: x for key, x in tensors.items() if key in saved or not key.startswith(_GUARDS)}
    assign_saved(wanted, saved, name)


def _is_finite(diagnostics: dict[str, float]) -> bool:
    norms = (value for name, value in diagnostics.items() if name.endswith("grad_norm"))
    return math.isfinite(sum(norms, diagnostics["loss"]))
