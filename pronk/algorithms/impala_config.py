"""The settings of IMPALA."""

from pronk.config.algo import ActorCriticConfig, OffPolicyConfig
from pronk.config.section import (
    Scale,
)


class ImpalaConfig(OffPolicyConfig, ActorCriticConfig):
    """IMPALA: an actor-critic that corrects for policy lag with V-trace."""

    clip_rho: Scale = 1.0
    """Importance-weight clip in value targets."""
    clip_pg_rho: Scale = 1.0
    """Importance-weight clip in the policy gradient."""
    clip_c: Scale = 1.0
    """Importance-weight clip in the trace."""
