"""What the services ask of an algorithm."""

from typing import NamedTuple, Protocol

from torch import Tensor

from pronk.batch import Batch
from pronk.models.actor_critic import ActorCritic


class Loss(NamedTuple):
    """A scalar to minimise, the value's targets [T, B], and scalars for the log, by name."""

    total: Tensor
    value_targets: Tensor
    diagnostics: dict[str, Tensor]


class Algorithm(Protocol):
    """A network, and the loss that trains it."""

    network: ActorCritic

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """The loss on one minibatch. Schedules are read at `trained_steps`."""
