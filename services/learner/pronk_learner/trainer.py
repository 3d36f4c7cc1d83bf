"""Turns batches into updates, the same way for any algorithm and device."""

import math
import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms import algorithm_class
from pronk.batch import Batch
from pronk.config.run import Config
from pronk.config.schedule import value_at
from pronk.connectors.batches import BatchPipeline
from pronk.errors import InputError, RunError
from pronk.optimizer import Optimizer
from pronk.runs.checkpoints import Checkpoint
from pronk.seeds import Purpose, derive_seeds
from pronk.spaces import Spaces
from pronk.tensors import assign_saved, snapshot

_MOST_SKIPS_IN_A_ROW = 10


class Outcome(NamedTuple):
    """What training on one batch came to."""

    updates: list[dict[str, float]]
    """The diagnostics of each update that was made."""
    skipped: int
    """Updates left out because a number in them was not finite."""
    seconds: float


def choose_device(setting: str) -> torch.device:
    if setting != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if setting == "cuda":
        raise InputError(f"learner.device is cuda, and torch {torch.__version__} finds no GPU here")
    return torch.device("cpu")


class Trainer:
    """Holds the network and the optimizer. Its randomness follows from the seed and batch count."""

    def __init__(
        self, config: Config, spaces: Spaces, device: torch.device, resumed: Checkpoint | None
    ) -> None:
        self.spaces = spaces
        self._config = config
        torch.manual_seed(derive_seeds(config.seed, Purpose.INITIAL_WEIGHTS).item())
        self.algorithm = algorithm_class(config)(config, spaces).to(device)
        self._network = self.algorithm.network
        self._tensors = self._network.state_dict()
        self._parameters = {n: p for n, p in self._network.named_parameters() if p.requires_grad}
        self._optimizer = Optimizer(
            config.algo,
            self._parameters,
            self._network.hidden_weights(),
            self._network.value_only_parameters(),
        )
        self._connectors = BatchPipeline(config, spaces).to(device)
        self._skips_in_a_row = 0
        if resumed:
            assign_saved(self._tensors, resumed.network, resumed.name)
            assign_saved(self._training_tensors(), resumed.training, resumed.name)

    def train(self, batch: Batch, batches: int, trained_steps: int) -> Outcome:
        """Makes a batch's updates. The counts are of what has been trained on before it."""
        start = time.perf_counter()
        batch = self._connectors(batch)
        self._connectors.write_reward_unit(self._network.reward_unit)
        random = np.random.default_rng(derive_seeds(self._config.seed, Purpose.SHUFFLING, batches))
        minibatches = self.algorithm.minibatches(batch, trained_steps, random)
        updates = [self._update(minibatch, trained_steps) for minibatch in minibatches]
        # Only now, so that all the updates standardise as the newest weights' actors did.
        self._network.inputs.observe(batch.observations, batch.valid)
        made = [update for update in updates if update is not None]
        return Outcome(made, len(updates) - len(made), time.perf_counter() - start)

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's state."""
        return snapshot(self._tensors)

    def training_state(self) -> dict[str, Tensor]:
        """A copy of all the rest that a checkpoint needs."""
        return snapshot(self._training_tensors())

    def _training_tensors(self) -> dict[str, Tensor]:
        optimizer = {f"optimizer.{name}": x for name, x in self._optimizer.state.items()}
        own = self.algorithm.state_dict(prefix="algorithm.")
        own = {name: x for name, x in own.items() if not name.startswith("algorithm.network.")}
        return optimizer | own | self._connectors.state_dict(prefix="connectors.")

    def _update(self, minibatch: Batch, trained_steps: int) -> dict[str, float] | None:
        algo = self._config.algo
        loss = self.algorithm.loss(minibatch, trained_steps)
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.total.backward()
        limit = algo.max_grad_norm or math.inf
        norm = torch.nn.utils.clip_grad_norm_(self._parameters.values(), limit, foreach=True)

        scalars = {**loss.diagnostics, "loss": loss.total, "grad_norm": norm}
        diagnostics = dict(zip(scalars, torch.stack([*scalars.values()]).tolist(), strict=True))
        if not math.isfinite(diagnostics["loss"] + diagnostics["grad_norm"]):
            self._note_skip([name for name, x in diagnostics.items() if not math.isfinite(x)])
            return None
        self._skips_in_a_row = 0

        lr = value_at(algo.lr, trained_steps)
        self._optimizer.step(lr)
        self.algorithm.after_update(minibatch, loss)
        return {**diagnostics, "lr": lr}

    def _note_skip(self, culprits: list[str]) -> None:
        self._skips_in_a_row += 1
        if self._skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise RunError(
                f"{_MOST_SKIPS_IN_A_ROW} updates in a row were not finite, in "
                f"{', '.join(culprits)}; lower algo.lr, or scale the rewards and observations"
            )
