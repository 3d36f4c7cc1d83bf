"""The settings of DQN."""

from typing import Annotated

from pydantic import Field

from pronk.config.algo import ReplayConfig
from pronk.config.schedule import FractionSchedule
from pronk.config.section import Count, Decay, Weight


class DqnConfig(ReplayConfig):
    """DQN with prioritised replay. With many actors, it is Ape-X."""

    fixed_on_resume = (*ReplayConfig.fixed_on_resume, "dueling", "quantiles")

    name: str = "dqn"
    double: bool = True
    """Use double Q-learning."""
    dueling: bool = True
    """Use a dueling head."""
    quantiles: Annotated[Count, Field(le=256)] = 1
    """With more than 1, learn that many quantiles of each return, as QR-DQN does."""
    gap_weight: Decay = 0.0
    """Advantage learning: lower an action's target by this fraction of its gap to the best one."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 200
    """Updates between target-network copies."""
    actor_priorities: bool = True
    """Prioritise new steps by their actor's TD error, rather than the highest so far."""
    epsilon: FractionSchedule = ((0, 1.0), (100_000, 0.1))
    """The highest chance of a random action."""
    epsilon_spread: Weight = 2.0
    """Each environment uses `epsilon**(1+spread*u)`, with u from 0 to 1. Ape-X uses 7."""
