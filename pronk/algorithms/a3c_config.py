"""The settings of A3C."""

from pronk.config.algo import ActorCriticConfig
from pronk.config.section import Whole


class A3CConfig(ActorCriticConfig):
    """A3C: an actor-critic with no off-policy correction, which therefore needs a low lag."""

    name: str = "a3c"
    max_lag: Whole = 1
