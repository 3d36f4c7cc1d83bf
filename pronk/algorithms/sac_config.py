"""The settings of SAC."""

from typing import Annotated, ClassVar

from pydantic import Field

from pronk.config.algo import PriorityExponent, ReplayConfig, ReplayRatio
from pronk.config.schedule import Schedule
from pronk.config.section import Count, Fraction, Number, Scale, Whole


class SacConfig(ReplayConfig):
    """Soft actor-critic, for Box actions that have bounds."""

    fixed_on_resume: ClassVar[tuple[str, ...]] = (*ReplayConfig.fixed_on_resume, "shared_encoder")

    name: str = "sac"
    batch_steps: Count = 256
    lr: Schedule = 1e-3
    replay_steps: Count = 1_000_000
    replay_start_steps: Count = 3000
    replay_ratio: ReplayRatio = 16.0
    priority_exponent: PriorityExponent = 0.0
    target_rate: Fraction = 0.02
    """How far the target critics move towards the critics in each update."""
    target_entropy: Annotated[Number, Field(ge=-10, le=0.69)] = -0.5
    """The entropy that the temperature aims for, per action element, with bounds scaled to ±1."""
    initial_temperature: Scale = 0.1
    """The first weight of the entropy bonus."""
    shared_encoder: bool = False
    """The critics read the policy's encoder, and they alone train it. Give the policy
    `model.policy_layers`."""
    shift_pixels: Annotated[Whole, Field(le=64)] = 0
    """Each replayed image is moved at random, by up to this many pixels each way."""
