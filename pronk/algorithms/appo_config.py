"""The settings of APPO."""

from typing import Annotated

from pydantic import Field

from pronk.algorithms.impala_config import ImpalaConfig
from pronk.config.algo import Epochs
from pronk.config.section import (
    Count,
    Scale,
    Weight,
    Whole,
)


class AppoConfig(ImpalaConfig):
    """APPO: a clipped surrogate on V-trace advantages, against a target network."""

    name: str = "appo"
    max_lag: Whole = 2
    epochs: Epochs = 2
    """Times that each batch is used: once when it comes, and once with each of the next."""
    ratio_clip: Scale = 0.3
    """How far from 1 the ratio to the target's policy is still rewarded for moving."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 4
    """Updates between copies to the target network."""
    target_ratio_limit: Scale = 2.0
    """Ceiling of the actor's probability over the target's, in that ratio."""
    kl_weight: Weight = 0.0
    """Weight of the KL divergence from the target's policy."""

    @property
    def batches_in_use(self) -> int:
        return self.epochs
