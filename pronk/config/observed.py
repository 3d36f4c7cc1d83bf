"""What is observed of an environment in order to choose its recipe."""

from collections.abc import Sequence
from typing import NamedTuple

CONCURRENT_ENVS = 16
SHORT_EPISODE_STEPS = 40
SECONDS_FOR_AN_END = 2.0
"""A trial goes on for this long, while its first episode may still turn out to be short."""


class Registration(NamedTuple):
    """What is known of an environment before it is made."""

    is_atari: bool
    reward_threshold: float | None
    time_limit: int | None


class Trial(NamedTuple):
    """What a few random steps showed."""

    step_seconds: float
    cpu_seconds: float
    """The part of a step's time in which the environment computes rather than waits."""
    is_sparse: bool
    terminates: bool = False
    """Whether an episode terminated, rather than being truncated."""
    is_short: bool = False
    """Whether the first episode ended within `SHORT_EPISODE_STEPS`, with rewards that varied.

    With a steady reward, a good policy would make it last much longer.
    """
    can_relabel: bool = False
    """Whether it has goals, and a `compute_reward` that `algo.hindsight` can use."""
    is_zero_sum: bool = False
    """Whether it has several agents, and what one gains the others lose."""
    sides: Sequence[Sequence[str]] = ()
    """Such a game's agents, grouped by their partners. It is empty if none has a partner."""

    @property
    def cost(self) -> float:
        """The seconds that a step costs an actor, which steps waiting environments together."""
        return max(self.cpu_seconds, self.step_seconds / CONCURRENT_ENVS)
