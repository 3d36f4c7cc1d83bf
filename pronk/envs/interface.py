"""The interface through which actors and evaluation use a batch of environments."""

from typing import Any, NamedTuple, Protocol

from gymnasium.spaces import Space

from pronk.config.env import EnvConfig
from pronk.data.nesting import Parts
from pronk.data.spaces import Array, EnvSpaces, without_parts


def declared_spaces(observation: Space[Any], action: Space[Any], config: EnvConfig) -> EnvSpaces:
    """Returns an environment's spaces, without the parts in `env.ignore_parts`."""
    kept = without_parts(observation, config.ignore_parts)
    return EnvSpaces(kept, action, max_entities=config.max_entities)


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
    """[N, K + 1]: at an episode's end, its value of each of `env.metrics` and of `is_success`.

    A missing value is NaN.
    """
    final_observations: Parts | None = None
    """The last observations of truncated episodes whose environments have already reset.

    Only those rows mean anything. It is None if there is no such episode.
    """


class EnvsRestarted(Exception):
    """The environments were replaced by new ones during a step. Reset them, and start again."""


class Envs(Protocol):
    """N environments that reset themselves."""

    spaces: EnvSpaces
    """The spaces. Whether `info` has an action mask is known only after `reset`."""

    @property
    def is_concurrent(self) -> bool:
        """Whether single environments are stepped on threads."""

    def reset(self, seeds: Array) -> Parts:
        """Resets every environment with its own seed, and returns the observations."""

    def step(self, actions: Parts) -> Step: ...

    def abandon(self, wanted: Array) -> Array:
        """Truncates those episodes at the latest step, if it can. Returns the ones that it has."""

    def close(self) -> None: ...
