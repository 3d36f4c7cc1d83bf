"""What each of the three pipelines asks of a connector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from pronk.data.spaces import Leaf
from pronk.data.tensors import Tensors
from pronk.errors import InputError


@dataclass(frozen=True)
class Context:
    """What came before N environments' observations. At an episode's start it is all zeros."""

    start: Tensor
    """[N]: true where the observation is an episode's first."""
    action: Tensors
    """The previous action as it was sampled, by part."""
    memory: Tensors
    """The connector's own tensors [N, ...], which it may replace. It is empty on the first call."""
    known_reward: Tensor | None

    @property
    def reward(self) -> Tensor:
        """[N]: the previous step's raw reward."""
        if self.known_reward is None:
            raise InputError("this policy reads the previous step's reward: pass it as `reward=`")
        return self.known_reward


class ObservationConnector(Protocol):
    """Made as `Connector(spaces, **settings)`, with the `Spaces` that come to it."""

    outputs: Mapping[str, Leaf | None]
    """The spaces of the parts that it adds or changes, and None for those that it drops."""

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        """Returns those parts alone, and changes no tensor in place. The others pass by."""


class ActionConnector(Protocol):
    """Made as `Connector(spaces, **settings)`, with the `Spaces` whose actions it must give."""

    inputs: Mapping[str, Leaf | None]
    """The spaces of the parts that it takes where they differ, and None for those it doesn't."""

    def __call__(self, actions: Tensors) -> Tensors:
        """Returns the parts that it makes or changes. The others pass by."""
