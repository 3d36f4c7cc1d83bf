"""The settings of DQN."""

from typing import Annotated, Literal

from pydantic import Field

from pronk.config.algo import OffPolicyConfig
from pronk.config.schedule import FractionSchedule
from pronk.config.section import (
    Count,
    Limit,
    NonNegative,
    Numeric,
    Positive,
    Weight,
)


class DqnConfig(OffPolicyConfig):
    """DQN with prioritised replay. With many actors, it is Ape-X."""

    fixed_on_resume = ("dueling",)

    name: str = "dqn"
    unroll_steps: Count = 32
    minibatch_steps: Count | None = 128
    """Steps sampled per update."""
    epochs: Annotated[Literal[1], Numeric] = 1
    """Fixed; use `replay_ratio`."""
    max_grad_norm: Limit = 10.0
    replay_steps: Count = 200_000
    """Replay buffer capacity."""
    replay_start_steps: Count = 5000
    """Steps buffered before updates start, also after a resume."""
    replay_ratio: Annotated[Positive, Field(le=10**6)] = 4.0
    """Steps sampled per step received. Actors and learner wait to keep this ratio."""
    n_step: Count = 3
    """Rewards per target, or fewer at a chunk's end."""
    double: bool = True
    """Use double Q-learning."""
    dueling: bool = True
    """Use a dueling head."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 200
    """Updates between target-network copies."""
    priority_exponent: Annotated[NonNegative, Field(le=10)] = 0.6
    """Prioritised replay's alpha; 0 is uniform."""
    importance_exponent: FractionSchedule = 0.4
    """Prioritised replay's beta, or its schedule."""
    actor_priorities: bool = True
    """Prioritise new steps by their actor's TD error, rather than the highest so far."""
    epsilon: FractionSchedule = ((0, 1.0), (100_000, 0.1))
    """The highest chance of a random action."""
    epsilon_spread: Weight = 2.0
    """Each environment uses `epsilon**(1+spread*u)`, with u from 0 to 1. Ape-X uses 7."""

    def _multiples(self) -> list[tuple[str, str]]:
        return [("batch_steps", "unroll_steps")]
