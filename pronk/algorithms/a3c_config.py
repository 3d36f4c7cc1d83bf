"""The settings of A3C."""

from pronk.config.algo import ActorCriticConfig, Lag


class A3CConfig(ActorCriticConfig):
    """A3C: an actor-critic with no off-policy correction, which therefore needs a low lag."""

    name: str = "a3c"
    max_lag: Lag = 1
