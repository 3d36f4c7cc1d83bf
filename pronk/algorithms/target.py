"""Target networks."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from pronk.accel.private import for_each

Network = TypeVar("Network", bound=nn.Module)


class Target(nn.Module, Generic[Network]):
    """A frozen copy of a network, with its running statistics, synced every `period` updates."""

    def __init__(self, network: Network, period: int) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self._period = period
        self.age = torch.zeros((), dtype=torch.int64)
        """The updates since the last sync. It is not a buffer, so reading it needs no GPU sync."""

    def get_extra_state(self) -> Tensor:
        return self.age

    def set_extra_state(self, state: Tensor) -> None:
        self.age.copy_(state)

    def follow(self, network: Network) -> None:
        """Counts one update, and copies `network` if the period is over. Call it after each one."""
        self.age += 1
        if self.age >= self._period:
            self.catch_up(network)

    def catch_up(self, network: Network) -> None:
        """Copies the weights of `network` now."""
        self.network.load_state_dict(network.state_dict())
        self.age.zero_()


class SmoothTarget(Target[Network]):
    """A target in which the submodule `part` follows a little on each update (Polyak averaging)."""

    def __init__(self, network: Network, part: str, rate: float) -> None:
        super().__init__(network, period=1)
        self._part, self._rate = part, rate
        self._tensors: list[list[Tensor]] = []

    @torch.no_grad()
    def follow(self, network: Network) -> None:
        """Moves `part` towards that of `network`, whose tensors must never be replaced."""
        self._tensors = self._tensors or [
            _floats(x.get_submodule(self._part)) for x in (self.network, network)
        ]
        for_each("lerp_", self._tensors[0], self._tensors[1], self._rate)


def _floats(module: nn.Module) -> list[Tensor]:
    return [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()]
