"""The settings of APPO."""

from typing import Annotated

from pydantic import Field

from pronk.algorithms.impala_config import ImpalaConfig
from pronk.config.algo import Epochs
from pronk.config.section import (
    Count,
    Scale,
    Weight,
)


class AppoConfig(ImpalaConfig):
    """APPO: a clipped surrogate on V-trace advantages, against a target network."""

    name: str = "appo"
    epochs: Epochs = 2
    """Uses of each batch: on arrival, then alongside later batches."""
    ratio_clip: Scale = 0.3
    """Clip range of the probability ratio to the target policy."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 4
    """Updates between target-network copies."""
    target_ratio_limit: Scale = 2.0
    """Limit on the actor's probability over the target's."""
    kl_weight: Weight = 0.0
    """Weight of the KL divergence from the target policy."""

    @property
    def batches_in_use(self) -> int:
        return self.epochs
