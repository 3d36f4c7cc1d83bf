"""The `algo` section, as far as all algorithms share it."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pronk.config.schedule import Schedule, is_schedule
from pronk.config.section import (
    AnyCase,
    Count,
    Decay,
    Fraction,
    Limit,
    MayBeOff,
    Scale,
    Section,
    Weight,
    Whole,
)

Epochs = Annotated[Count, Field(le=10**7)]


class AdamConfig(Section):
    """Adam, which also trains the parameters that Muon leaves."""

    beta1: Decay = 0.9
    """Decay of the gradient's running mean."""
    beta2: Decay = 0.999
    """Decay of its running mean square."""
    eps: Scale = 1e-5
    """Added to the root mean square."""


class RMSPropConfig(Section):
    """RMSProp."""

    decay: Decay = 0.99
    """Decay of the gradient's running mean square."""
    momentum: Decay = 0.0
    """Decay of the step's momentum."""
    eps: Scale = 1e-5
    """Added to the root mean square. TensorFlow adds its epsilon under the root."""


class MuonConfig(Section):
    """Muon, which trains the hidden layers' weights."""

    momentum: Decay = 0.95
    """Decay of the gradient's running mean."""
    lr_scale: Scale = 3.0
    """Muon's learning rate, as a multiple of `algo.lr`."""


class AlgoConfig(Section):
    """What every algorithm has: how its data is batched, and how its gradients are applied."""

    name: str = "impala"
    """`impala`, `appo`, `ppo`, `a3c`, `dqn` or `module:name`. Changing it brings its defaults."""
    gamma: Fraction = 0.99
    """The discount."""
    unroll_steps: Count = 16
    """Steps of each environment in a chunk."""
    batch_steps: Count = 512
    """Steps in a batch: a multiple of `unroll_steps`."""
    minibatch_steps: Count | None = None
    """Steps in an update: a multiple of `unroll_steps` that divides a batch. null is all of it."""
    epochs: Epochs = 1
    """Passes over each batch."""
    max_lag: Whole = 4
    """How many batches actors may work ahead of the learner. PPO and A3C never exceed this lag."""
    lr: Schedule = 5e-4
    """The learning rate: a number, or a list of [trained steps, number]."""
    value_lr_scale: Scale = 1.0
    """Multiplies it for the layers that only the value uses. A policy exploits a slow critic."""
    max_grad_norm: Limit = 1.0
    """Gradients are scaled down to this norm, taken over all parameters together."""
    optimizer: Annotated[Literal["adam", "rmsprop", "muon"], AnyCase] = "adam"
    """Each has its own settings below."""
    adam: AdamConfig = AdamConfig()
    rmsprop: RMSPropConfig = RMSPropConfig()
    muon: MuonConfig = MuonConfig()

    is_synchronous: ClassVar[bool] = False
    """Whether the algorithm allows no lag at all."""
    fixed_on_resume: ClassVar[tuple[str, ...]] = ()
    """The algorithm's own settings that can't change once a run has a checkpoint."""

    def schedules(self) -> dict[str, Schedule]:
        """The settings whose type is `Schedule`, by name."""
        fields = type(self).model_fields
        return {name: getattr(self, name) for name in fields if is_schedule(fields[name])}

    @property
    def lag_limit(self) -> float:
        """The lag beyond which a chunk is dropped. Unless it exceeds `max_lag`, batches wait."""
        return self.max_lag

    @property
    def batches_in_use(self) -> int:
        """How many of the latest batches are trained on each time that a new one arrives."""
        return 1

    @property
    def batch_envs(self) -> int:
        """Environments' unrolls in a batch."""
        return self.batch_steps // self.unroll_steps

    @property
    def minibatch_envs(self) -> int:
        """Environments' unrolls in an update."""
        return (self.minibatch_steps or self.batch_steps) // self.unroll_steps

    def _multiples(self) -> list[tuple[str, str]]:
        """The sizes that must be whole multiples of others."""
        return [
            ("batch_steps", "unroll_steps"),
            ("minibatch_steps", "unroll_steps"),
            ("batch_steps", "minibatch_steps"),
        ]

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for key, part_key in self._multiples():
            steps, part = (getattr(self, name) or self.batch_steps for name in (key, part_key))
            if steps % part:
                raise ValueError(
                    f"algo.{key} ({steps}) should be a multiple of algo.{part_key} ({part}), "
                    f"such as {max(1, round(steps / part)) * part}"
                )
        return self


class ActorCriticConfig(AlgoConfig):
    """What the algorithms with a policy and a value function share."""

    trace_lambda: Fraction = 0.95
    """The lambda of V-trace or GAE: lower has less variance and more bias, and 1 is n-step."""
    normalize_advantages: bool = True
    """Standardise the advantages."""
    value_weight: Weight = 0.5
    """Weight of the value's mean squared error in the loss."""
    entropy_weight: Schedule = 0.01
    """Weight of the entropy bonus: a number, or a list of [trained steps, number]."""
    bounds_weight: Weight = 0.01
    """Weight of a Box action's squared mean beyond its bounds, where clipping hides all signal."""


class OffPolicyConfig(AlgoConfig):
    """What the algorithms share that can train on a late chunk, and so never wait for one."""

    drop_lag: Annotated[Whole | None, MayBeOff] = 100_000
    """A chunk with more lag is dropped. Set it to `max_lag` to wait for slow actors instead."""

    @property
    def lag_limit(self) -> float:
        return math.inf if self.drop_lag is None else self.drop_lag
