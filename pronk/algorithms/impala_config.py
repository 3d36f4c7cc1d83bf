"""The settings of IMPALA."""

from pronk.config.algo import ActorCriticConfig, OffPolicyConfig
from pronk.config.section import (
    Scale,
)


class ImpalaConfig(OffPolicyConfig, ActorCriticConfig):
    """IMPALA: an actor-critic whose lagging data V-trace corrects."""

    clip_rho: Scale = 1.0
    """Ceiling of the importance weights in the value targets."""
    clip_pg_rho: Scale = 1.0
    """Ceiling of the importance weights in the policy gradient."""
    clip_c: Scale = 1.0
    """Ceiling of the importance weights in the trace."""
