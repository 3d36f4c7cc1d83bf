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
    """Steps in an update, drawn from the replay."""
    epochs: Annotated[Literal[1], Numeric] = 1
    """`replay_ratio` takes its place."""
    max_grad_norm: Limit = 10.0
    replay_steps: Count = 200_000
    """How many steps the replay holds."""
    replay_start_steps: Count = 5000
    """Updates wait until it holds this many, also after a resume."""
    replay_ratio: Annotated[Positive, Field(le=10**6)] = 4.0
    """Steps drawn for each that comes. Actors and learner each wait for the other to keep it so."""
    n_step: Count = 3
    """Rewards in a target before it bootstraps; fewer at the end of an episode or a chunk."""
    double: bool = True
    """The trained network picks the next action, and the target network values it."""
    dueling: bool = True
    """An action's value is the observation's, from the value head, plus an advantage."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 200
    """Updates between copies to the target network."""
    priority_exponent: Annotated[NonNegative, Field(le=10)] = 0.6
    """A step is drawn in proportion to its error to this power; 0 is uniform."""
    importance_exponent: FractionSchedule = 0.4
    """How much of the bias from that is undone: 1 is all of it."""
    actor_priorities: bool = True
    """A new step's error is by its actor's own values, and not taken as the highest so far."""
    epsilon: FractionSchedule = ((0, 1.0), (100_000, 0.1))
    """The chance of a random action, in the environments that explore most."""
    epsilon_spread: Weight = 2.0
    """Each environment's is epsilon ** (1 + spread * u), with u from 0 to 1. Ape-X has 7."""

    def _multiples(self) -> list[tuple[str, str]]:
        return [("batch_steps", "unroll_steps")]
