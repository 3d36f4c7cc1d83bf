"""A user's network and algorithm that do what Pronk's do, with and without `traceable`."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from pronk.algorithms.ppo import Ppo


class Encoder(nn.Module):
    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        super().__init__()
        first = nn.Linear(shapes["observation"][0], 64)
        self.layers = nn.Sequential(first, nn.ReLU(), nn.Linear(64, 64), nn.ReLU())

    def forward(self, inputs: Mapping[str, Tensor]) -> Any:
        return self.layers(inputs["observation"])


class TracedEncoder(Encoder):
    traceable = True


class OwnPpo(Ppo):
    pass


class TracedPpo(Ppo):
    traceable = True
