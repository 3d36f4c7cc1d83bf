"""The settings of A3C."""

from pronk.config.algo import ActorCriticConfig
from pronk.config.section import Whole


class A3CConfig(ActorCriticConfig):
    """A3C: the same, with no correction, so that it needs a low lag."""

    name: str = "a3c"
    max_lag: Whole = 1
