"""Turns batches into updates, the same way for any algorithm, device and number of ranks."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pronk.accel.captured import Captured
from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.optimizer import Optimizer
from pronk.algorithms.registry import algorithm_class
from pronk.algorithms.replay.algorithm import ReplayAlgorithm
from pronk.algorithms.replay.buffer import Replay
from pronk.algorithms.target import Target
from pronk.config.algo import OffPolicyConfig, ReplayConfig
from pronk.config.run import Config
from pronk.config.schedule import value_at
from pronk.connectors.batches import make_batch_pipeline
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.data.seeds import Purpose, derive_seeds
from pronk.data.spaces import Array, Spaces
from pronk.data.tensors import Readback
from pronk.models.moments import guard_state
from pronk.models.policy_network import PolicyNetwork
from pronk.models.precision import has_bfloat16, wants_bfloat16
from pronk.models.weights import assign_saved, snapshot, state_reader, users_buffers
from pronk.runs.checkpoint import Checkpoint
from pronk_learner.own_code import is_built_in
from pronk_learner.state.progress import BatchStats
from pronk_learner.training.averaging import WeightAverage
from pronk_learner.training.device import (
    accelerate,
    has_fixed_update,
    may_capture_network,
    use_deterministic_kernels,
)
from pronk_learner.training.modes import ActingMode
from pronk_learner.training.results import (
    Launched,
    OutlierWatch,
    SkipCounter,
    UpdateStats,
    is_finite,
)

_UPDATES_BETWEEN_STOP_CHECKS = 16
_GUARDS = "guards."
_MAX_SQUARED_ERROR = 9.0


class Trainer:
    """Runs an algorithm's updates, and handles NaNs, stopping and checkpoint state for it.

    Its randomness follows from the seed and the number of the batch, so a resume repeats it.
    """

    def __init__(
        self,
        config: Config,
        spaces: Spaces,
        device: torch.device,
        resumed: Checkpoint | None,
        *policy: int,
    ) -> None:
        """`policy` is its index in a run with several, which gives it weights of its own."""
        self.spaces, self.device = spaces, device
        self._is_built_in = is_built_in(config)
        self._config = config
        self._has_seats = bool(policy or spaces.env.agents)
        self._schedules_json = ""
        torch.manual_seed(derive_seeds(config.seed, Purpose.INITIAL_WEIGHTS, *policy).item())
        self.algorithm = algorithm_class(config)(config, spaces).to(device)
        bfloat16 = wants_bfloat16(config.learner.precision, config.model, spaces, device)
        accelerate(self.algorithm, device, bfloat16=bfloat16, compiled=config.learner.compile)
        if config.reproducible and device.type == "cuda":
            use_deterministic_kernels()
        self._network = self.algorithm.network
        self.networks = [self._network]
        self.buffers: dict[str, Replay] = {}
        """The replay buffer, if there is one, by the prefix of its saved arrays."""
        if isinstance(self.algorithm, ReplayAlgorithm):
            self.algorithm.replay.keep_on(device)
            self.buffers[""] = self.algorithm.replay
        compares_policies = not isinstance(config.algo, ReplayConfig)
        self._mode = None
        if compares_policies and not self._is_built_in:
            self._mode = ActingMode(self.algorithm)
        self.can_audit = compares_policies and type(self._network).__module__.startswith("pronk.")
        """Whether `divergence` applies. A user's network class may record what it likes."""
        self.optimizers = _make_optimizers(self.algorithm, _muon_dtype(config, device, bfloat16))
        # A GPU needs no flat buffers, because its kernels take whole lists of tensors.
        is_fixed = has_fixed_update(config, self.algorithm)
        if is_fixed and device.type == "cpu":
            self.optimizers["network"].use_flat_buffers()
        self._read_weights = state_reader(self._network)
        span = config.algo.average_updates if isinstance(config.algo, OffPolicyConfig) else 1
        self._average = WeightAverage(self._network, span)
        self._connectors = make_batch_pipeline(config, spaces).to(device)
        self._has_built_in_connectors = not any(":" in x.name for x in config.connectors.batch)
        self._trained_steps = 0
        self._skips = SkipCounter()
        self._unread: Readback[Launched] | None = None
        self._captured_rewards = Captured(self._rewards)
        self._captured_update = Captured(self._update)
        self._captured_inputs = Captured(self._network.observe_inputs)
        if is_fixed and config.learner.ranks == 1:  # A rank's share of a batch varies in size.
            self._enable_graphs(bfloat16=bfloat16)
        self._outliers = OutlierWatch(self._network, self._connectors)
        self.may_be_infinite = {
            *users_buffers(self._network),
            *users_buffers(self.algorithm, "algorithm."),
            *users_buffers(self._connectors, "connectors."),
        }
        if resumed:
            assign_saved(self._read_weights(), resumed.network, resumed.name)
            self._average.restart()
            _load_training(self._training_tensors(), resumed.training, resumed.name)

    @property
    def replays(self) -> int:
        """The number of updates that a captured graph has made."""
        return self._captured_update.replays

    @property
    def has_unread(self) -> bool:
        """Whether `finish` has statistics to return."""
        return self._unread is not None

    def start_from(self, other: Checkpoint) -> None:
        """Loads another run's network, and the reward scale that its values were learned in."""
        name = f"{other.name} of init.run_dir"
        assign_saved(self._read_weights(), other.network, name)
        self._average.restart()
        if other.config.connectors.batch == self._config.connectors.batch:
            own = self._connectors.state_dict(prefix="connectors.")
            assign_saved(own, {key: x for key, x in other.training.items() if key in own}, name)
        for module in self.algorithm.modules():
            if isinstance(module, Target) and type(module.network) is type(self._network):
                module.catch_up(self._network)

    def keep_logged(self, batches: Iterable[Batch], steps: int) -> None:
        """Gives an algorithm that replays the `steps` logged steps, and the statistics too."""

        def connected(batch: Batch) -> Batch:
            ends = batch.terminated | batch.truncated
            self._network.observe_inputs(batch.observations, batch.valid, ends)
            return self._connected(batch)

        assert isinstance(self.algorithm, ReplayAlgorithm)
        self.algorithm.keep_logged(self.spaces, map(connected, batches), steps)

    def copy_leader(self) -> None:
        """Copies the leader's state to this rank. Every rank must call it once."""
        ranks.copy_from_leader(self._state().values(), self.device)

    def follow_schedules(self, schedules_json: str) -> None:
        """Replaces the algorithm's schedules with a shard's, if they have changed."""
        if schedules_json != self._schedules_json:
            self._schedules_json, old = schedules_json, self.algorithm.config
            new = type(old).model_validate(old.model_dump() | json.loads(schedules_json))
            self.algorithm.config = new
            self.algorithm.schedule_tensors.replace(new)

    def train(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool] = bool
    ) -> BatchStats:
        """Makes the updates for one batch. `batches` and `trained_steps` are the totals so far.

        Once `should_stop()` is true on any rank, all ranks soon skip the remaining updates.

        On a GPU it returns the previous batch's statistics, so that it can queue the next batch's
        work while this one's runs. `finish` returns the last batch's.
        """
        start = time.perf_counter()
        launched = self.launch_updates(batch, batches, trained_steps, should_stop)
        if self.device.type == "cpu":
            stats = self._stats(launched)
        else:
            unread = Readback(launched)
            stats = self.finish()
            self._unread = unread
        return stats._replace(seconds=time.perf_counter() - start)

    def finish(self) -> BatchStats:
        """Waits for the statistics that `train` has not yet returned. On a CPU there are none."""
        unread = self._unread
        self._unread = None
        return self._stats(unread.result()) if unread else BatchStats([], 0, 0.0, 0, [])

    def launch_updates(
        self, batch: Batch, batches: int, trained_steps: int, should_stop: Callable[[], bool]
    ) -> Launched:
        """The part of `train` that doesn't wait for a GPU, unless it runs the user's code."""
        self._trained_steps = trained_steps
        self.algorithm.schedule_tensors.at(trained_steps)
        if self._has_built_in_connectors:  # They change only the rewards.
            batch = batch._replace(rewards=self._captured_rewards(batch._replace(observations={})))
        else:
            batch = self._connected(batch)
        batch = self.algorithm.constrained(batch)
        random = np.random.default_rng(derive_seeds(self._config.seed, Purpose.SHUFFLING, batches))

        updates: list[UpdateStats] = []
        is_checked = self.device.type == "cpu" or not self._is_built_in
        for minibatch in self.algorithm.minibatches(batch, trained_steps, random):
            loss, stats = self._captured_update(minibatch)
            updates.append(stats)
            if not is_checked or is_finite(stats.read()):
                self.algorithm.after_update(minibatch, loss)
            is_check_due = ranks.count() == 1 or len(updates) % _UPDATES_BETWEEN_STOP_CHECKS == 0
            if is_check_due and ranks.any_of(should_stop(), self.device):
                break

        self._average.follow(len(updates))
        # Update the observation filters last, so the updates normalise as the actors did.
        self._captured_inputs(batch.observations, batch.valid, batch.terminated | batch.truncated)
        if self._mode:
            self._mode.observe(batch)
        lr = value_at(self.algorithm.config.lr, trained_steps)
        return Launched(updates, lr, self._outliers.take_events())

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's state, as actors play it."""
        return snapshot(self._played())

    def training_state(self) -> dict[str, Tensor]:
        """A copy of the rest of a checkpoint: optimizers, algorithm and connector state."""
        return snapshot(self._training_tensors())

    @torch.no_grad()
    def divergence(self, batch: Batch, weights: Mapping[str, Tensor]) -> float:
        """Estimates how far the policy that played `batch` is from the network with `weights`."""
        with self.network_with(weights) as network:
            policy = network.distribution(network.unroll_policy(batch))
            errors = (policy.log_prob(batch.actions) - batch.log_probs).where(batch.valid, 0.0)
        # A seat's first step may have been chosen during an earlier chunk, with other weights.
        first = 1 if self._has_seats else 0
        total = errors[first:].square().clamp(max=_MAX_SQUARED_ERROR).sum().nan_to_num()
        return float(total / batch.valid[first:].sum().clamp(min=1) / 2)

    @contextmanager
    def network_with(self, weights: Mapping[str, Tensor]) -> Iterator[PolicyNetwork]:
        """Lends the network with other weights, for use without gradients."""
        present = snapshot(self._read_weights())
        is_compiled = self._config.learner.compile  # Another shape would compile again.
        self._set_weights(weights)
        try:
            with torch.compiler.set_stance("force_eager") if is_compiled else nullcontext():
                yield self._network
        finally:
            self._set_weights(present)

    def _set_weights(self, weights: Mapping[str, Tensor]) -> None:
        for name, tensor in self._read_weights().items():
            tensor.copy_(weights[name])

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
        own |= {f"latest.{name}": x for name, x in self._average.latest.items()}
        return optimizer | own | self._connectors.state_dict(prefix="connectors.") | guards

    def _played(self) -> dict[str, Tensor]:
        return self._read_weights() | self._average.averaged

    def _state(self) -> dict[str, Tensor]:
        return self._played() | self._training_tensors()

    def _enable_graphs(self, *, bfloat16: bool) -> None:
        config = self._config
        self._captured_rewards.enable(self.device)
        if not may_capture_network(config, self._network, self.device, bfloat16=bfloat16):
            return
        self._captured_update.enable(self.device)
        if config.model.normalize_observations:
            self._captured_inputs.enable(self.device)
        methods = list(self.algorithm.fixed_methods)
        if config.model.normalize_values or self.spaces.env.tasks > 1:
            methods.append("_observe_targets")
        for name in methods:
            captured = Captured(getattr(self.algorithm, name))
            captured.enable(self.device)
            setattr(self.algorithm, name, captured)

    def _connected(self, batch: Batch) -> Batch:
        batch = self._connectors.forward(batch)
        units = self._network.task_units
        self._connectors.write_reward_unit(self._network.reward_unit if units is None else units)
        self._network.observe_reward_size(self._connectors.reward_size)
        return batch

    def _rewards(self, batch: Batch) -> Tensor:
        return self._connected(batch).rewards

    def _update(self, batch: Batch) -> tuple[Loss, UpdateStats]:
        if batch.share and self._is_built_in:
            batch = batch.with_local_means()
        loss = self.algorithm.update_step(batch, self._trained_steps, self.optimizers)
        if multipliers := self.algorithm.multipliers:
            prices = multipliers.diagnostics(self._network.reward_unit)
            loss = loss._replace(diagnostics={**loss.diagnostics, **prices})
        return loss, UpdateStats.of(loss)

    def _stats(self, launched: Launched) -> BatchStats:
        applied = [{**x, "lr": launched.lr} for x in self._skips.applied(launched.updates)]
        skipped = len(launched.updates) - len(applied)
        return BatchStats(applied, skipped, 0.0, *self._outliers.describe(launched.outlier_events))


def _muon_dtype(config: Config, device: torch.device, encodes_in_bfloat16: bool) -> torch.dtype:
    learner, bfloat16 = config.learner, encodes_in_bfloat16
    if device.type == "cpu":
        is_faster = learner.precision == "auto" and has_bfloat16(device)
        # Ranks must make the same step, and their CPUs may not all have bfloat16.
        bfloat16 = (bfloat16 or is_faster) and learner.ranks == 1
    return torch.bfloat16 if bfloat16 else torch.float32


def _make_optimizers(algorithm: Algorithm[Any], muon_dtype: torch.dtype) -> dict[str, Optimizer]:
    lr = algorithm.scheduled("lr", 0)
    optimizers = {}
    for name, module in algorithm.trained_modules().items():
        optimizers[name] = Optimizer.for_module(algorithm.config, module, lr, muon_dtype)
        optimizers[name].norm_name = "grad_norm" if name == "network" else f"{name}_grad_norm"
    return optimizers


def _load_training(tensors: Mapping[str, Tensor], saved: Mapping[str, Array], name: str) -> None:
    """Loads the training state. What an earlier format did not save keeps its first value."""
    is_newer = {key: key.startswith(_GUARDS) or key.endswith(".easy_endings") for key in tensors}
    wanted = {key: x for key, x in tensors.items() if key in saved or not is_newer[key]}
    assign_saved(wanted, saved, name)
