"""The settings of PPO."""

from typing import Annotated, Literal

from pronk.config.algo import ActorCriticConfig, Epochs
from pronk.config.schedule import Schedule
from pronk.config.section import (
    Count,
    InFloat32,
    Limit,
    Numeric,
    Weight,
)


class PpoConfig(ActorCriticConfig):
    """PPO: rounds of fresh steps, each trained on for several epochs."""

    is_synchronous = True

    name: str = "ppo"
    unroll_steps: Count = 32
    batch_steps: Count = 2048
    minibatch_steps: Count | None = 256
    epochs: Epochs = 8
    max_lag: Annotated[Literal[0], Numeric] = 0
    """Every step of a round is made with the current weights."""
    entropy_weight: Schedule = 0.0
    ratio_clip: Annotated[Limit, InFloat32] = 0.2
    """How far from 1 the ratio to the round's first policy is still rewarded for moving."""
    value_clip: Annotated[Limit, InFloat32] = None
    """The same for the value's distance from what it was at the round's start."""
    kl_weight: Weight = 0.0
    """Weight, at first, of the KL divergence from the round's first policy."""
    kl_target: Limit = 0.01
    """That weight doubles after a round 1.5 times over this, and halves after one as far under."""
