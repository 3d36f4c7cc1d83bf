"""The settings of DQN."""

from typing import Annotated

from pydantic import Field

from pronk.config.algo import ReplayConfig
from pronk.config.schedule import FractionSchedule
from pronk.config.section import Count, Weight


class DqnConfig(ReplayConfig):
    """DQN with prioritised replay. With many actors, it is Ape-X."""

    fixed_on_resume = ("dueling",)

    name: str = "dqn"
    double: bool = True
    """Use double Q-learning."""
    dueling: bool = True
    """Use a dueling head."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 200
    """Updates between target-network copies."""
    actor_priorities: bool = True
    """Prioritise new steps by their actor's TD error, rather than the highest so far."""
    epsilon: FractionSchedule = ((0, 1.0), (100_000, 0.1))
    """The highest chance of a random action."""
    epsilon_spread: Weight = 2.0
    """Each environment uses `epsilon**(1+spread*u)`, with u from 0 to 1. Ape-X uses 7."""
