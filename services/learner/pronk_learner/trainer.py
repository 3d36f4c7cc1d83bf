"""Turns batches into updates, the same way for any algorithm, device and number of ranks."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk import ranks
from pronk.algorithms import algorithm_class
from pronk.algorithms.interface import Loss
from pronk.batch import Batch
from pronk.config.run import Config
from pronk.config.schedule import value_at
from pronk.connectors.batches import BatchPipeline
from pronk.errors import InputError, RunError
from pronk.optimizer import Optimizer
from pronk.runs.checkpoint import Checkpoint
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


def choose_device(setting: str, local_rank: int = 0) -> torch.device:
    if setting != "cpu" and torch.cuda.is_available():
        if local_rank >= (gpus := torch.cuda.device_count()):
            raise InputError(
                f"each rank needs a GPU of its own, and this machine has {gpus}; "
                "lower learner.ranks, or set learner.device=cpu"
            )
        return torch.device("cuda", local_rank)
    if setting == "cuda":
        raise InputError(f"learner.device is cuda, and torch {torch.__version__} finds no GPU here")
    return torch.device("cpu")


class Trainer:
    """Holds the network and the optimizer. Its randomness follows from the seed and batch count."""

    def __init__(
        self, config: Config, spaces: Spaces, device: torch.device, resumed: Checkpoint | None
    ) -> None:
        self.spaces, self.device = spaces, device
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

    def copy_leader(self) -> None:
        """Every rank calls this once, and then has rank 0's state."""
        ranks.copy_from_leader([*self._tensors.values(), *self._training_tensors().values()])

    def train(
        self, batch: Batch, batches: int, trained_steps: int, hurry: Callable[[], bool] = bool
    ) -> Outcome:
        """Makes a batch's updates. The counts are of what has been trained on before it.

        Once `hurry()` is true on any rank, all leave out the rest of the batch's updates.
        """
        start = time.perf_counter()
        batch = self._connectors(batch)
        self._connectors.write_reward_unit(self._network.reward_unit)
        random = np.random.default_rng(derive_seeds(self._config.seed, Purpose.SHUFFLING, batches))
        made, skipped = [], 0
        for minibatch in self.algorithm.minibatches(batch, trained_steps, random):
            loss = self.algorithm.loss(minibatch, trained_steps)
            diagnostics, hurried = self._differentiate(loss, hurry())
            if self._is_finite(diagnostics):
                self._optimizer.step(lr := value_at(self._config.algo.lr, trained_steps))
                self.algorithm.after_update(minibatch, loss)
                made.append({**diagnostics, "lr": lr})
            else:
                skipped += 1
            if hurried:
                break
        # Only now, so that all the updates standardise as the newest weights' actors did.
        self._network.inputs.observe(batch.observations, batch.valid)
        return Outcome(made, skipped, time.perf_counter() - start)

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

    def _differentiate(self, loss: Loss, hurry: bool) -> tuple[dict[str, float], bool]:
        """Leaves the clipped gradients. They, and what it returns, are the same on all ranks."""
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.total.backward()
        flag = loss.total.new_full((), hurry)
        scalars = torch.stack([*loss.diagnostics.values(), loss.total, flag]).detach()
        ranks.average([*self._optimizer.gradients().values(), scalars])
        limit = self._config.algo.max_grad_norm or math.inf
        norm = torch.nn.utils.clip_grad_norm_(self._parameters.values(), limit, foreach=True)
        *values, hurried = torch.cat([norm.view(1), scalars]).tolist()
        names = "grad_norm", *loss.diagnostics, "loss"
        return dict(zip(names, values, strict=True)), hurried > 0

    def _is_finite(self, diagnostics: dict[str, float]) -> bool:
        """Raises once too many in a row have not been."""
        is_finite = math.isfinite(diagnostics["loss"] + diagnostics["grad_norm"])
        self._skips_in_a_row = 0 if is_finite else self._skips_in_a_row + 1
        if self._skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            culprits = [name for name, x in diagnostics.items() if not math.isfinite(x)]
            raise RunError(
                f"{_MOST_SKIPS_IN_A_ROW} updates in a row were not finite, in "
                f"{', '.join(culprits)}; lower algo.lr, or scale the rewards and observations"
            )
        return is_finite
