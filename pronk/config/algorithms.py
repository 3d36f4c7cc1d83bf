"""Each algorithm's own settings and defaults, and which of them an `algo` section means."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from pronk.config.algo import AlgoConfig, Epochs
from pronk.config.schedule import FractionSchedule, Schedule
from pronk.config.section import (
    Count,
    Fraction,
    InFloat32,
    Limit,
    MayBeOff,
    NonNegative,
    Numeric,
    Positive,
    Scale,
    Weight,
    Whole,
)
from pronk.errors import InputError, suggest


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


class ImpalaConfig(OffPolicyConfig, ActorCriticConfig):
    """IMPALA: an actor-critic whose lagging data V-trace corrects."""

    clip_rho: Scale = 1.0
    """Ceiling of the importance weights in the value targets."""
    clip_pg_rho: Scale = 1.0
    """Ceiling of the importance weights in the policy gradient."""
    clip_c: Scale = 1.0
    """Ceiling of the importance weights in the trace."""


class A3CConfig(ActorCriticConfig):
    """A3C: the same, with no correction, so that it needs a low lag."""

    name: str = "a3c"
    max_lag: Whole = 1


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


class DqnConfig(OffPolicyConfig):
    """DQN with prioritised replay. With many actors, it is Ape-X."""

    name: str = "dqn"
    unroll_steps: Count = 32
    minibatch_steps: Count | None = 128
    """Steps in an update, drawn from the replay."""
    epochs: Annotated[Literal[1], Numeric] = 1
    """`replay_ratio` takes its place."""
    max_grad_norm: Limit = 10.0
    replay_steps: Count = 200_000
    """How many steps the replay holds."""
    replay_start_steps: Count = 5000
    """Updates wait until it holds this many, also after a resume."""
    replay_ratio: Annotated[Positive, Field(le=10**6)] = 4.0
    """Steps drawn for each that comes. Actors and learner each wait for the other to keep it so."""
    n_step: Count = 3
    """Rewards in a target before it bootstraps; fewer at the end of an episode or a chunk."""
    double: bool = True
    """The trained network picks the next action, and the target network values it."""
    dueling: bool = True
    """An action's value is the observation's, from the value head, plus an advantage."""
    target_every_updates: Annotated[Count, Field(lt=2**63)] = 200
    """Updates between copies to the target network."""
    priority_exponent: Annotated[NonNegative, Field(le=10)] = 0.6
    """A step is drawn in proportion to its error to this power; 0 is uniform."""
    importance_exponent: FractionSchedule = 0.4
    """How much of the bias from that is undone: 1 is all of it."""
    actor_priorities: bool = True
    """A new step's error is by its actor's own values, and not taken as the highest so far."""
    epsilon: FractionSchedule = ((0, 1.0), (100_000, 0.1))
    """The chance of a random action, in the environments that explore most."""
    epsilon_spread: Weight = 2.0
    """Each environment's is epsilon ** (1 + spread * u), with u from 0 to 1. Ape-X has 7."""

    def _multiples(self) -> list[tuple[str, str]]:
        return [("batch_steps", "unroll_steps")]


BUILT_IN: dict[str, type[AlgoConfig]] = {
    "impala": ImpalaConfig,
    "appo": AppoConfig,
    "ppo": PpoConfig,
    "a3c": A3CConfig,
    "dqn": DqnConfig,
}


def algorithm_name(section: object) -> str:
    """Of an `algo` section that hasn't been checked yet."""
    name = str(section.get("name", "impala")) if isinstance(section, Mapping) else "impala"
    return name if ":" in name else name.lower()


def config_class(name: str) -> type[AlgoConfig]:
    """A user's algorithm, `module:name`, has its own as the attribute `Config`."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise InputError(
            f"algo.name should be {', '.join(BUILT_IN)} or module:name, not {name!r}"
            f"{suggest(name, BUILT_IN)}"
        )
    from pronk.config.importing import find

    found = getattr(find("algo.name", name), "Config", None)
    if not (isinstance(found, type) and issubclass(found, AlgoConfig)):
        raise InputError(f"algo.name: {name} should have a `Config` that derives from AlgoConfig")
    return found


def by_name(section: Any) -> Any:
    """Checks an `algo` section as the one of the algorithm that it names."""
    if isinstance(section, AlgoConfig) or not isinstance(section, Mapping | None):
        return section
    name = algorithm_name(section)
    return config_class(name).model_validate({**(section or {}), "name": name})
