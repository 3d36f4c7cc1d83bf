"""`Algorithm`, the base class of all algorithms and the only one that the services depend on."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from pronk.algorithms.multipliers import Multipliers
from pronk.algorithms.optimizer import Loss, Optimizer
from pronk.algorithms.schedules import ScheduleTensors
from pronk.config.algo import AlgoConfig
from pronk.config.run import Config as RunConfig
from pronk.data.batch import Batch
from pronk.data.costs import COSTS, costs_shape
from pronk.data.spaces import Spaces
from pronk.models.actor_critic import ActorCritic
from pronk.models.policy_network import PolicyNetwork

__all__ = ["Algorithm", "Loss"]

Settings = TypeVar("Settings", bound=AlgoConfig)


class Algorithm(nn.Module, Generic[Settings]):
    """The base class of algorithms. A subclass needs only a `Config` class and a `loss` method.

    The learner does this with each new batch:

        for minibatch in algorithm.minibatches(batch, trained_steps, random):
            loss = algorithm.update_step(minibatch, trained_steps, optimizers)
            algorithm.after_update(minibatch, loss)

    Only `network` is published to the actors. Any other modules and buffers, such as critics and
    target networks, stay on the learner and are saved in its checkpoints.
    """

    Config: ClassVar[type[AlgoConfig]]
    """The class of the config's `algo` section. The instance is `self.config`."""
    fixed_methods: ClassVar[tuple[str, ...]] = ()
    """The names of a built-in algorithm's methods that keep the rules of `update_step`.

    The learner may record these too, and replay them without running their Python code.
    """

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__()
        self.config = cast(Settings, config.algo)
        self.network = self.network_of_run(config, spaces)
        self.schedule_tensors = ScheduleTensors(config.algo)
        self.multipliers = Multipliers(config.constraints) if config.constraints else None

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> PolicyNetwork:
        """Makes the network that actors and loaded policies run."""
        return ActorCritic(config.model, spaces)

    @classmethod
    def network_of_run(cls, config: RunConfig, spaces: Spaces) -> PolicyNetwork:
        """Returns what `make_network` does, with the extras that the run adds to its chunks."""
        network = cls.make_network(config, spaces)
        if config.constraints:
            shape = costs_shape(len(config.constraints))
            network.extra_shapes = {**network.extra_shapes, COSTS: shape}
        return network

    def constrained(self, batch: Batch) -> Batch:
        """Adapts the multipliers of any `constraints` to a new batch, and applies them to it."""
        if not self.multipliers:
            return batch
        self.multipliers.observe(batch, usual_batches=1)
        return self.multipliers.penalized(batch)

    def trained_modules(self) -> dict[str, nn.Module]:
        """Returns the modules to train, by name. Each gets its own optimizer."""
        return {"network": self.network}

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Yields one minibatch for each update to make. It is called once for each new batch.

        The default makes `algo.epochs` shuffled passes over the batch. An off-policy algorithm can
        store the batch here and yield samples from a replay buffer instead.
        """
        for _ in range(self.config.epochs):
            yield from self.one_pass(batch, random)

    def update_step(
        self, batch: Batch, trained_steps: int, optimizers: Mapping[str, Optimizer]
    ) -> Loss:
        """Makes one update. `optimizers` has one optimizer for each of `trained_modules`.

        It should run the same tensor operations on every call, and never read a tensor's value in
        Python. Reading one forces a GPU sync. Work that depends on values goes in `after_update`.
        """
        return optimizers["network"].minimize(self.loss(batch, trained_steps), batch.loss_weight)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """Returns the loss on one minibatch.

        `trained_steps` is the number of environment steps trained on before the current batch; pass
        it to `scheduled`. Average per-step terms with `batch.mean`, which ignores dummy steps.
        """
        raise NotImplementedError

    def after_update(self, batch: Batch, loss: Loss) -> None:
        """Does the bookkeeping that follows an update, such as moving a target network.

        An update with a NaN or infinite loss or gradient is skipped, and so is this call. Only the
        built-in algorithms get it even then on a GPU, where finding out would force a sync.
        """
        if loss.value_targets is not None:
            self._observe_targets(loss.value_targets, batch)

    def scheduled(self, name: str, trained_steps: int) -> Tensor:
        """Returns the current value of the `Schedule` setting `name`, as a tensor on the device."""
        return self.schedule_tensors.at(trained_steps)[name]

    def one_pass(self, batch: Batch, random: np.random.Generator) -> Iterator[Batch]:
        """Yields one epoch of minibatches. Unrolls stay whole, as recurrence and traces need.

        The shuffle is stratified: each minibatch takes equally from every actor and rank.
        """
        if self.config.minibatch_envs == self.config.batch_envs:
            yield batch
            return
        strata = np.arange(self.config.batch_envs).reshape(self.config.minibatch_envs, -1)
        for envs in torch.from_numpy(random.permuted(strata, axis=1)).T:
            yield batch.select(envs)

    def _observe_targets(self, targets: Tensor, batch: Batch) -> None:
        self.network.observe_targets(targets, batch)
