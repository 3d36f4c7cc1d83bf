"""The protocols of observation and action connectors. `BatchPipeline` describes batch ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from pronk.connectors.outputs import NO_REWARD
from pronk.data.spaces import Leaf
from pronk.data.tensors import Tensors
from pronk.errors import InputError


@dataclass(frozen=True)
class Context:
    """What an observation connector knows about the previous step of N environments.

    The action, reward and memory are zeros at the start of an episode.
    """

    start: Tensor
    """[N]: true where the observation is an episode's first."""
    action: Tensors
    """The previous action as it was sampled, by part."""
    memory: Tensors
    """The connector's own tensors [N, ...], which it may replace. It is empty on the first call."""
    known_reward: Tensor | None
    """[N]: the previous step's raw reward, or None if the caller gave none. Use `reward`."""

    @property
    def reward(self) -> Tensor:
        """[N]: the previous step's raw reward."""
        if self.known_reward is None:
            raise InputError(NO_REWARD)
        return self.known_reward


class ObservationConnector(Protocol):
    """Transforms observations on their way to the model.

    It is constructed as `Connector(spaces, **settings)`, where `spaces` describes its inputs.
    """

    outputs: Mapping[str, Leaf | None]
    """The spaces of the parts that it adds or changes, and None for those that it drops."""

    def __call__(self, observations: Tensors, context: Context) -> Tensors:
        """Returns only the parts in `outputs`. It must not modify any tensor in place."""


class ActionConnector(Protocol):
    """Transforms actions on their way to the environment.

    It is constructed as `Connector(spaces, **settings)`, where `spaces` describes its outputs.
    """

    inputs: Mapping[str, Leaf | None]
    """The spaces of the input parts that differ from the outputs. None marks a part it creates."""

    def __call__(self, actions: Tensors) -> Tensors:
        """Returns the parts that it creates or changes. Other parts pass through unchanged."""
