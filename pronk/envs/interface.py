"""What actors and evaluation ask of a batch of environments."""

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
    """A whole episode ended, which a lost life doesn't mean."""
    info: Array
    """[N, K]: the episode's value so far of each of `env.metrics`, or NaN for none."""


class Envs(Protocol):
    """N environments that reset themselves."""

    spaces: EnvSpaces
    """Only after `reset` is it known whether `info` has an action mask."""
    may_use_torch: bool
    """False only for the environments of Gymnasium, ALE and Pronk, with no wrappers added."""

    def reset(self, seeds: Array) -> Parts:
        """Starts all of them, with a seed each, and returns their observations."""

    def step(self, actions: Parts) -> Step: ...

    def close(self) -> None: ...
