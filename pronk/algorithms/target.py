"""A target network."""

import copy

import torch
from torch import Tensor, nn

from pronk.models.actor_critic import ActorCritic


class Target(nn.Module):
    """A frozen copy of a network, filters included, that catches up every `period` updates."""

    age: Tensor

    def __init__(self, network: ActorCritic, period: int) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self._period = period
        self.register_buffer("age", torch.zeros((), dtype=torch.int64))

    def follow(self, network: ActorCritic) -> None:
        """Call after each update."""
        self.age += 1
        if self.age >= self._period:
            self.network.load_state_dict(network.state_dict())
            self.age.zero_()
