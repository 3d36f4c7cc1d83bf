"""The settings of PPO."""

from typing import Annotated

from pronk.algorithms.impala_config import ImpalaConfig
from pronk.config.algo import Epochs, Lag
from pronk.config.schedule import Schedule
from pronk.config.section import (
    Count,
    InFloat32,
    Limit,
    Scale,
    Weight,
)


class PpoConfig(ImpalaConfig):
    """PPO: trains on each batch for several epochs, and corrects for any lag with V-trace."""

    fixed_on_resume = (*ImpalaConfig.fixed_on_resume, "novelty_weight")

    name: str = "ppo"
    unroll_steps: Count = 32
    batch_steps: Count = 2048
    minibatch_steps: Count | None = 256
    epochs: Epochs = 8
    max_lag: Lag = 0
    """At 0, actors and the learner take turns. null, as in the recipes, follows the actors."""
    entropy_weight: Schedule = 0.0
    # Clips of 1 shorten the trace, so that a late reward no longer reaches its causes. Much higher
    # ones make the advantages noisy.
    clip_rho: Scale = 1.5
    clip_pg_rho: Scale = 2.0
    clip_c: Scale = 1.3
    ratio_clip: Annotated[Limit, InFloat32] = 0.2
    """Clip range of the probability ratio."""
    value_clip: Annotated[Limit, InFloat32] = None
    """Clip range of the value's change, not of its loss."""
    kl_weight: Weight = 0.0
    """Initial weight of the penalty on the KL divergence from the actors' policy."""
    kl_target: Limit = 0.01
    """`kl_weight` doubles when a batch's KL is 1.5 times above this, and halves when 1.5 times
    below."""
    novelty_weight: Schedule = 0.0
    """Exploration bonus for a new observation, or its schedule. It falls with the square root of
    the visits to similar ones, and fades as episodes end at a goal."""

    @property
    def lag_limit(self) -> float:
        return 0 if self.max_lag == 0 else super().lag_limit
