"""The settings in the `algo` section that several algorithms share."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from pronk.config.schedule import FractionSchedule, Schedule, is_schedule
from pronk.config.section import (
    DRAFT,
    AnyCase,
    Count,
    Decay,
    Fraction,
    Limit,
    MayBeOff,
    NonNegative,
    Numeric,
    Positive,
    Scale,
    Section,
    Weight,
    Whole,
)

Lag = Annotated[Whole | None, MayBeOff]
Epochs = Annotated[Count, Field(le=10**7)]


class AdamConfig(Section):
    """Adam's settings. With Muon, Adam trains the parameters that Muon does not."""

    beta1: Decay = 0.9
    """First-moment decay."""
    beta2: Decay = 0.999
    """Second-moment decay."""
    eps: Scale = 1e-5
    """Added to the denominator."""


class RMSPropConfig(Section):
    """RMSProp's settings."""

    decay: Decay = 0.99
    """Second-moment decay."""
    momentum: Decay = 0.0
    """Momentum factor."""
    eps: Scale = 1e-5
    """Added outside the square root, unlike TensorFlow's."""


class MuonConfig(Section):
    """The settings of Muon, which trains the hidden layers' weights."""

    momentum: Decay = 0.95
    """First-moment decay."""
    lr_scale: Scale = 3.0
    """Multiplies `algo.lr` for Muon."""


class AlgoConfig(Section):
    """The settings of every algorithm: how data is batched and how gradients are applied."""

    name: str = "impala"
    """A built-in algorithm, such as `ppo`, or `module:name`."""
    gamma: Fraction = 0.99
    """Discount factor."""
    unroll_steps: Count = 16
    """Steps per environment in a chunk."""
    batch_steps: Count = 512
    """Steps per batch, a multiple of `unroll_steps`."""
    minibatch_steps: Count | None = None
    """Steps per update, a multiple of `unroll_steps` that divides the batch. null is the whole
    batch."""
    epochs: Epochs = 1
    """Passes over each batch."""
    max_lag: Lag = 4
    """How many batches actors may work ahead of the learner, which never exceeds this lag."""
    lr: Schedule = 5e-4
    """Learning rate, or its schedule."""
    value_lr_scale: Scale = 1.0
    """Multiplies `algo.lr` for layers that only the value uses. Raise it if the critic lags."""
    max_grad_norm: Limit = 1.0
    """Limit on the global gradient norm."""
    optimizer: Annotated[Literal["adam", "rmsprop", "muon"], AnyCase] = "adam"
    """The optimizer."""
    adam: AdamConfig = AdamConfig()
    rmsprop: RMSPropConfig = RMSPropConfig()
    muon: MuonConfig = MuonConfig()

    highest_useful_lag: ClassVar[int] = 0
    """The most that the lag grows to by itself. At 0, `max_lag` must be set."""
    default_core: ClassVar[str | None] = None
    """The algorithm's `model.core`, where none is given."""
    fixed_on_resume: ClassVar[tuple[str, ...]] = ()
    """The algorithm's own settings that can't change once a run has a checkpoint."""

    def schedules(self) -> dict[str, Schedule]:
        """The settings whose type is `Schedule`, by name."""
        fields = type(self).model_fields
        return {name: getattr(self, name) for name in fields if is_schedule(fields[name])}

    @property
    def lag_limit(self) -> float:
        """The lag beyond which a chunk is dropped."""
        return math.inf if self.max_lag is None else self.max_lag

    @property
    def most_lag(self) -> int:
        """The most batches that actors may ever work ahead."""
        if self.max_lag is None:
            return int(min(self.highest_useful_lag, max(self.lag_limit - 1, 0)))
        return self.max_lag

    @property
    def is_synchronous(self) -> bool:
        """Whether actors and the learner take turns, because no lag at all is allowed."""
        return self.lag_limit == 0

    @property
    def waits_for_slow_actors(self) -> bool:
        """Whether batches wait for a late chunk, because no lag beyond `max_lag` is allowed."""
        return self.max_lag is not None and self.lag_limit <= self.max_lag

    @property
    def batches_in_use(self) -> int:
        """How many of the latest batches are trained on each time that a new one arrives."""
        return 1

    @property
    def batch_envs(self) -> int:
        """The number of unrolls in a batch."""
        return self.batch_steps // self.unroll_steps

    @property
    def minibatch_envs(self) -> int:
        """The number of unrolls in one update."""
        return (self.minibatch_steps or self.batch_steps) // self.unroll_steps

    def _multiples(self) -> list[tuple[str, str]]:
        """Pairs of settings in which the first must be a multiple of the second."""
        return [
            ("batch_steps", "unroll_steps"),
            ("minibatch_steps", "unroll_steps"),
            ("batch_steps", "minibatch_steps"),
        ]

    @model_validator(mode="after")
    def _check_lag(self) -> Self:
        if self.max_lag is None and not self.highest_useful_lag:
            raise ValueError(f"algo.max_lag must be a number, since {self.name} can't correct lag")
        return self

    @model_validator(mode="after")
    def _check_sizes(self, info: ValidationInfo) -> Self:
        if info.context == DRAFT:
            return self
        for key, part_key in self._multiples():
            steps, part = (getattr(self, name) or self.batch_steps for name in (key, part_key))
            if steps % part:
                raise ValueError(
                    f"algo.{key} ({steps}) should be a multiple of algo.{part_key} ({part}), "
                    f"such as {max(1, round(steps / part)) * part}"
                )
        return self


class ActorCriticConfig(AlgoConfig):
    """The settings of algorithms that learn a policy and a value function."""

    trace_lambda: Fraction = 0.95
    """Lambda of V-trace or GAE. Lower values trade variance for bias."""
    normalize_advantages: bool = True
    """Standardise the advantages."""
    value_weight: Weight = 0.5
    """Weight of the value's mean squared error."""
    entropy_weight: Schedule = 0.01
    """Weight of the entropy bonus, or its schedule."""
    bounds_weight: Weight = 0.01
    """Penalty on a Box action's mean outside its bounds, where clipping hides the gradient."""


class OffPolicyConfig(AlgoConfig):
    """The settings of algorithms that can train on late chunks, and so need not wait for them."""

    highest_useful_lag: ClassVar[int] = 32
    fixed_on_resume: ClassVar[tuple[str, ...]] = ("average_updates",)

    max_lag: Lag = None
    """How many batches actors may work ahead of the learner. null follows the actors."""
    drop_lag: Annotated[Whole | None, MayBeOff] = 100_000
    """Chunks with more lag are dropped. Set it and `max_lag` alike to wait for slow actors."""
    average_updates: Annotated[Count, Field(le=10**6)] = 1
    """Actors and checkpoints get a running average of the weights, over about this many updates."""

    @property
    def lag_limit(self) -> float:
        return math.inf if self.drop_lag is None else self.drop_lag


ReplayRatio = Annotated[Positive, Field(le=10**6)]
PriorityExponent = Annotated[NonNegative, Field(le=10)]


class ReplayConfig(OffPolicyConfig):
    """The settings of algorithms that train on samples from a replay buffer."""

    highest_useful_lag: ClassVar[int] = 4096

    unroll_steps: Count = 32
    minibatch_steps: Count | None = 128
    """Steps sampled per update."""
    epochs: Annotated[Literal[1], Numeric] = 1
    """Fixed; use `replay_ratio`."""
    max_grad_norm: Limit = 10.0
    replay_steps: Count = 200_000
    """Replay buffer capacity."""
    replay_start_steps: Count = 5000
    """Steps buffered before updates start."""
    replay_ratio: ReplayRatio = 4.0
    """Steps sampled per step received. Actors and learner wait to keep this ratio."""
    min_replay_ratio: Annotated[ReplayRatio | None, MayBeOff] = None
    """The ratio falls as far as this to use more than two actors, unless `max_lag` or
    `reproducible` is set."""
    n_step: Count = 3
    """Rewards per target, or fewer at a chunk's end."""
    priority_exponent: PriorityExponent = 0.6
    """Prioritised replay's alpha; 0 is uniform."""
    importance_exponent: FractionSchedule = 0.4
    """Prioritised replay's beta, or its schedule."""
    noise_hold_steps: Annotated[Count, Field(le=10**6)] = 1
    """Coherent exploration: each environment keeps its noise for between 1 and this many steps on
    average, within a chunk."""
    hindsight: bool = False
    """In a goal environment, also learn from goals that each episode did reach."""
    imitation_weight: Schedule = 0.02
    """With `dataset.path`, how closely the policy keeps to the logged actions, or its schedule."""
    save_replay: bool | None = None
    """Save the replay buffer with every checkpoint, or never. null saves it when a learner with
    one rank stops."""

    def _multiples(self) -> list[tuple[str, str]]:
        return [("batch_steps", "unroll_steps")]
