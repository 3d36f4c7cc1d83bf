"""`Algorithm`, which is all that the services know about any algorithm."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from pronk.algorithms.optimizer import Loss, Optimizer
from pronk.algorithms.schedules import ScheduleTensors
from pronk.config.algo import AlgoConfig
from pronk.config.run import Config as RunConfig
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.models.actor_critic import ActorCritic
from pronk.models.policy_network import PolicyNetwork

__all__ = ["Algorithm", "Loss"]

Settings = TypeVar("Settings", bound=AlgoConfig)


class Algorithm(nn.Module, Generic[Settings]):
    """A subclass needs only a `Config` and a `loss`. The other methods have defaults.

    The learner does this with each new batch:

        for minibatch in algorithm.minibatches(batch, trained_steps, random):
            loss = algorithm.update_step(minibatch, trained_steps, optimizers)
            algorithm.after_update(minibatch, loss)

    Only `network` is published to the actors. Any other modules and buffers, such as critics and
    target networks, stay on the learner and are saved in its checkpoints.
    """

    Config: ClassVar[type[AlgoConfig]]
    """The class of the config's `algo` section. The instance is `self.config`."""

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__()
        self.config = cast(Settings, config.algo)
        self.network = self.make_network(config, spaces)
        self.schedule_tensors = ScheduleTensors(config.algo)

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> PolicyNetwork:
        """Makes the network that actors and loaded policies run."""
        return ActorCritic(config.model, spaces)

    def trained_modules(self) -> dict[str, nn.Module]:
        """Names the modules that are trained. Each gets an optimizer of its own."""
        return {"network": self.network}

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Takes each new batch once, and yields the data for each update that should follow."""
        for _ in range(self.config.epochs):
            yield from self.one_pass(batch, random)

    def update_step(
        self, batch: Batch, trained_steps: int, optimizers: Mapping[str, Optimizer]
    ) -> Loss:
        """Makes one update. `optimizers` has one optimizer for each of `trained_modules`.

        It should run the same tensor operations on every call, and never read a tensor's value in
        Python. That keeps a GPU busy. Work that depends on values belongs in `after_update`.
        """
        return optimizers["network"].minimize(self.loss(batch, trained_steps))

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """Returns the loss on one minibatch. `trained_steps` counts the steps before its batch."""
        raise NotImplementedError

    def after_update(self, batch: Batch, loss: Loss) -> None:
        """Does the bookkeeping that follows an update, such as moving a target network.

        On a CPU it is not called for an update that was skipped as not finite. On a GPU it is, and
        the learner later rolls back all modules and buffers, but no other attributes.
        """
        if loss.value_targets is not None:
            self.network.observe_targets(loss.value_targets, batch)

    def scheduled(self, name: str, trained_steps: int) -> Tensor:
        """Returns the current value of the `Schedule` setting `name`, as a tensor on the device."""
        return self.schedule_tensors.at(trained_steps)[name]

    def one_pass(self, batch: Batch, random: np.random.Generator) -> Iterator[Batch]:
        """Splits a batch into minibatches of whole unrolls, which recurrent cores and traces need.

        The shuffle is stratified: each minibatch takes equally from every actor and rank.
        """
        if self.config.minibatch_envs == self.config.batch_envs:
            yield batch
            return
        strata = np.arange(self.config.batch_envs).reshape(self.config.minibatch_envs, -1)
        for envs in torch.from_numpy(random.permuted(strata, axis=1)).T:
            yield batch.select(envs)
