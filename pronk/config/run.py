"""The whole config of a run."""

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from pronk.config.algo import AlgoConfig
from pronk.config.algorithms import BUILT_IN, DEFAULT, by_name
from pronk.config.connectors import ConnectorsConfig
from pronk.config.env import EnvConfig
from pronk.config.model import ModelConfig
from pronk.config.section import (
    MOST_SECONDS,
    AnyCase,
    Count,
    Limit,
    MayBeOff,
    NonNegative,
    Number,
    Positive,
    Section,
    Timeout,
    Whole,
)

LEAST_LOG_SECONDS = 0.001
Precision = Annotated[Literal["auto", "float32", "bfloat16"], AnyCase]


class ActorsConfig(Section):
    """The actors."""

    count: Annotated[Whole, Field(le=2**14)] | None = None
    """Processes that `pronk train` starts here; null fits the cores and `algo.max_lag`."""
    envs_per_actor: Annotated[Count, Field(le=2**17)] = 16
    """Environments in each, whose inference is one batch."""
    precision: Precision = "auto"
    """Of the encoders' arithmetic, as for the learner."""
    patience_seconds: Timeout = 600.0
    """The run fails once actors have kept failing, and sent nothing, for this long."""


class LearnerConfig(Section):
    """The learner."""

    ranks: Annotated[Count, Field(le=1024)] = 1
    """Processes that share each batch, each with a GPU of its own if it uses one."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """`auto` is `cuda` where there is one."""
    threads: Annotated[Count, Field(le=1024)] | None = None
    """Threads for updates on the CPU, which a machine's ranks share; null fits the cores."""
    precision: Precision = "auto"
    """Of the encoders and Muon; `auto` is `bfloat16` for uint8 images, if the hardware has it."""
    compile: bool = False
    """Run the encoders through `torch.compile`, which makes the first updates slow."""
    publish_every_seconds: NonNegative = 0.1
    """The least time between published weights, unless the learner would run out of data."""
    publish_precision: Annotated[Literal["float32", "float16"], AnyCase] = "float32"
    """Of the matrices and kernels that actors fetch. Checkpoints are always exact."""


class StopConfig(Section):
    """The first of these that is reached ends the run. null or `off` turns one off."""

    steps: Annotated[Count | None, MayBeOff] = None
    """Environment steps received."""
    seconds: Limit = None
    """Time spent training, summed over resumes."""
    return_mean: Annotated[Number | None, MayBeOff] = None
    """Mean return over a full `metrics.return_window`."""


class MetricsConfig(Section):
    """The log."""

    return_window: Annotated[Count, Field(le=10**7)] = 100
    """Episodes in `return_mean`."""
    every_seconds: Annotated[Number, Field(ge=LEAST_LOG_SECONDS, le=int(MOST_SECONDS))] = 2.0
    """Time between lines of metrics.jsonl."""
    tensorboard: bool = False
    """Write TensorBoard's event files too, in the run directory, which must be a folder."""


class EvaluationConfig(Section):
    """Evaluation during training, which then decides the best checkpoint."""

    every_seconds: Limit = None
    """Time between the starts of two, unless one takes longer. null or `off` has none."""
    episodes: Annotated[Count, Field(le=100_000)] = 10
    """How many each plays."""
    max_episode_steps: Count = 100_000
    """An evaluation episode that has not ended after this many steps is cut off, with a warning."""
    deterministic: bool = False
    """Take the likeliest action, and don't sample."""
    timeout_seconds: Timeout = 3600.0
    """One that takes longer is dropped, with a warning."""


class InitConfig(Section):
    """The weights that a new run starts with. A run that resumes has its own."""

    run_dir: str | None = None
    """Another run's directory; null starts from random weights."""
    checkpoint: str = "newest"
    """`newest`, `best` or a name."""


class CheckpointConfig(Section):
    """Checkpoints, which are also written on a signal and at the end."""

    every_seconds: Positive = 60.0
    """Time between them."""
    keep: Annotated[Count, Field(lt=2**63)] = 3
    """How many of the newest are kept, besides the best."""
    keep_every_seconds: Limit = 3600.0
    """The first of each such period is kept too, for good. null or `off` keeps none."""


class Config(Section):
    """All that defines a run."""

    env: EnvConfig
    connectors: ConnectorsConfig = ConnectorsConfig()
    algo: Annotated[SerializeAsAny[AlgoConfig], BeforeValidator(by_name)] = BUILT_IN[DEFAULT]()
    model: ModelConfig = ModelConfig()
    actors: ActorsConfig = ActorsConfig()
    learner: LearnerConfig = LearnerConfig()
    stop: StopConfig = StopConfig()
    metrics: MetricsConfig = MetricsConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    init: InitConfig = InitConfig()
    seed: Whole = 0
    """The root of all seeds."""

    @property
    def most_busy_actors(self) -> int:
        """How many actors can hold credit at once under `algo.max_lag`."""
        return (self.algo.max_lag + 1) * self.algo.batch_envs // self.actors.envs_per_actor

    @model_validator(mode="after")
    def _check_credit(self) -> Self:
        # Credit must cover one more chunk even when the queue is just short of a batch.
        batch, chunk = self.algo.batch_envs, self.actors.envs_per_actor
        least_lag = math.ceil((chunk - math.gcd(batch, chunk)) / batch)
        if self.algo.max_lag < least_lag:
            raise ValueError(
                f"chunks of {chunk * self.algo.unroll_steps} steps (actors.envs_per_actor times "
                f"algo.unroll_steps) can't fill batches of {self.algo.batch_steps} within "
                f"algo.max_lag={self.algo.max_lag}; raise that to {least_lag}, or make "
                "algo.batch_steps a multiple of the chunk"
            )
        return self
