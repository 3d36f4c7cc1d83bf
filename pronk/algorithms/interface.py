"""What the services ask of an algorithm."""

from collections.abc import Iterator
from typing import ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from pronk.config.algo import AlgoConfig
from pronk.config.run import Config as RunConfig
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.models.actor_critic import ActorCritic

Settings = TypeVar("Settings", bound=AlgoConfig)


class Loss(NamedTuple):
    """A scalar to minimise, the value's targets [T, B], and scalars for the log, by name."""

    total: Tensor
    value_targets: Tensor
    diagnostics: dict[str, Tensor]


class Algorithm(nn.Module, Generic[Settings]):
    """Its settings, its network, how it uses data, and its loss.

    Only `network` is trained and published. Checkpoints keep its other modules and buffers too.
    """

    Config: ClassVar[type[AlgoConfig]]

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        super().__init__()
        self.config = cast(Settings, config.algo)
        self.network = self.make_network(config, spaces)

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> ActorCritic:
        """All that an actor or a loaded policy needs of the algorithm."""
        return ActorCritic(config.model, spaces)

    def minibatches(
        self, batch: Batch, trained_steps: int, random: np.random.Generator
    ) -> Iterator[Batch]:
        """Takes each new batch once. The learner makes an update on each that it yields."""
        for _ in range(self.config.epochs):
            yield from self.one_pass(batch, random)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """The loss on one minibatch. Schedules are read at `trained_steps`."""
        raise NotImplementedError

    def after_update(self, batch: Batch, loss: Loss) -> None:
        """Follows each update. On a GPU it may be one that isn't finite, and is yet to be undone.

        Only modules and buffers are then put back.
        """
        self.network.observe_targets(loss.value_targets, batch)

    def one_pass(self, batch: Batch, random: np.random.Generator) -> Iterator[Batch]:
        """Shuffles whole unrolls, which keeps them fit for a core and for a trace.

        Each run of neighbours is dealt out among the minibatches, so that each of those has an even
        part of every actor's chunk, and of every rank's share.
        """
        if self.config.minibatch_envs == self.config.batch_envs:
            yield batch
            return
        runs = np.arange(self.config.batch_envs).reshape(self.config.minibatch_envs, -1)
        for envs in torch.from_numpy(random.permuted(runs, axis=1)).T:
            yield batch.select(envs)
