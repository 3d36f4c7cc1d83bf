"""The interface through which actors and evaluation use a batch of environments."""

from typing import NamedTuple, Protocol

from pronk.data.nesting import Parts
from pronk.data.spaces import Array, EnvSpaces


class Step(NamedTuple):
    """One step of N environments, under the rules in protos/pronk/v1/chunk.proto.

    The arrays may be overwritten by the next step.
    """

    observations: Parts
    rewards: Array
    terminated: Array
    truncated: Array
    reset: Array
    valid: Array
    finished: Array
    """Whether a whole episode ended. Losing a life in an Atari game doesn't count."""
    info: Array
    """[N, K]: the episode's value so far of each of `env.metrics`, or NaN for none."""


class Envs(Protocol):
    """N environments that reset themselves."""

    spaces: EnvSpaces
    """The spaces. Whether `info` has an action mask is known only after `reset`."""
    may_use_torch: bool
    """False only for the environments of Gymnasium, ALE and Pronk, with no wrappers added."""

    def reset(self, seeds: Array) -> Parts:
        """Resets every environment with its own seed, and returns the observations."""

    def step(self, actions: Parts) -> Step: ...

    def close(self) -> None: ...
