"""What actors and evaluation ask of a batch of environments."""

from typing import NamedTuple, Protocol

from pronk.spaces import Array, Spaces


class Step(NamedTuple):
    """One step of N environments, under the rules in protos/pronk/v1/chunk.proto.

    The arrays may be overwritten by the next step.
    """

    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array
    reset: Array
    valid: Array
    finished: Array
    """A whole episode ended, which a lost life doesn't mean."""


class Envs(Protocol):
    """N environments that reset themselves."""

    spaces: Spaces

    def reset(self, seeds: Array) -> Array:
        """Starts all of them, with a seed each, and returns their observations."""

    def step(self, actions: Array) -> Step: ...

    def close(self) -> None: ...
