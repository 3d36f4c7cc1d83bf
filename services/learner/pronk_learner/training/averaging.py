"""The running average of a network's weights, for `algo.average_updates`."""

from torch import Tensor, nn

from pronk.accel.private import for_each
from pronk.models.weights import snapshot


class WeightAverage:
    """Keeps the weights that are published and saved, while the optimizer moves the network's own.

    With a `span` of one update there is nothing to average, and it holds no tensors.
    """

    def __init__(self, network: nn.Module, span: int) -> None:
        self._decay = 1 - 1 / span
        self.latest = {name: x.detach() for name, x in network.named_parameters() if span > 1}
        """The network's own parameters."""
        self.averaged: dict[str, Tensor] = snapshot(self.latest)

    def follow(self, updates: int) -> None:
        """Moves the average as far as that many updates would, had all ended at `latest`."""
        if self.latest:
            weight = 1 - self._decay**updates
            for_each("lerp_", [*self.averaged.values()], [*self.latest.values()], weight)

    def restart(self) -> None:
        """Sets the average to the network's present weights."""
        for name, tensor in self.latest.items():
            self.averaged[name].copy_(tensor)
