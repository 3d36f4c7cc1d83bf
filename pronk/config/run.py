"""The whole config of a run."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from pronk.config.algo import AlgoConfig, ReplayConfig
from pronk.config.algorithms import BUILT_IN, DEFAULT, algorithm_name, by_name
from pronk.config.connectors import ConnectorsConfig
from pronk.config.dataset import NO_ENV, DatasetConfig, check_dataset
from pronk.config.env import EnvConfig, with_sums
from pronk.config.layers import merged, nested
from pronk.config.model import ModelConfig
from pronk.config.remote import REMOTE, check_clients
from pronk.config.section import (
    DRAFT,
    MAX_SECONDS,
    AnyCase,
    Count,
    Fraction,
    Limit,
    MayBeOff,
    NonNegative,
    Number,
    Positive,
    Section,
    Timeout,
    Whole,
)
from pronk.config.self_play import SelfPlayConfig
from pronk.errors import suggest_or_list

MIN_LOG_SECONDS = 0.001
OVERALL = ""
"""Among tasks' names, this stands for the run as a whole."""
_MAX_EVALUATION_ENVS = 16
_CHECK_EPISODES = 32
_INFERENCE_ROWS_ON_A_GPU = 128
_USUAL_EVALUATION_SECONDS = 5.0
_EVALUATION_ENV_KEYS = "id", "kwargs", "secrets", "wrappers", "tasks", "attributes", "atari"
Period = Annotated[Count | None, MayBeOff]
Precision = Annotated[Literal["auto", "float32", "bfloat16"], AnyCase]


class ActorsConfig(Section):
    """The actors' settings."""

    count: Annotated[Whole, Field(le=2**14)] | None = None
    """Actors that `pronk train` starts. null fits the CPUs and the task."""
    clients: Annotated[Whole, Field(le=2**12)] = 0
    """Processes that run the environments, while the actors only choose their actions. Each has
    `envs_per_actor`. 0 keeps the environments in the actors."""
    envs_per_actor: Annotated[Count, Field(le=2**17)] = 16
    """Environments in each actor's inference batch. With several agents, each agent counts as
    one."""
    stagger_episodes: bool = False
    """Spread episodes of a fixed length over their phases, by truncating each environment's second
    one early. Its return is not reported. Vector environments, games and clients ignore it."""
    precision: Annotated[Literal["auto", "float32", "bfloat16", "int8"], AnyCase] = "auto"
    """The encoders' precision in actors."""
    device: Annotated[Literal["cpu", "cuda"], AnyCase] = "cpu"
    """Where actors run the network. `cuda` suits a large one, or an environment on a GPU."""
    patience_seconds: Timeout = 600.0
    """The run fails once actors have kept failing, and sent nothing, for this long."""


class LearnerConfig(Section):
    """The learner's settings."""

    ranks: Annotated[Count, Field(le=1024)] = 1
    """Learner processes that share each batch. On GPUs, each needs its own."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """Where updates run. `auto` uses a GPU if there is one."""
    threads: Annotated[Count, Field(le=1024)] | None = None
    """CPU threads, shared by a machine's ranks. null fits the CPUs."""
    precision: Precision = "auto"
    """Precision of encoders and Muon. Where it is supported, `auto` is `bfloat16` for uint8 images
    and for Muon's large matrices."""
    compile: bool = False
    """Use `torch.compile` on the encoders."""
    publish_every_seconds: NonNegative = 0.1
    """Minimum time between publishing weights, unless the learner would run out of data."""
    publish_precision: Annotated[Literal["float32", "float16", "rounded"], AnyCase] = "float32"
    """Precision of the matrices that actors fetch, not of checkpoints. `rounded` is about as
    precise as bfloat16, and sends only what has changed."""


class StopConfig(Section):
    """Stop conditions. The first one reached ends the run; null or `off` disables one."""

    steps: Annotated[Count | None, MayBeOff] = None
    """Stop after this many environment steps."""
    seconds: Limit = None
    """Stop after this much training time, summed over resumes."""
    return_mean: Annotated[Number | None, MayBeOff] = None
    """Stop at this mean return over a full `metrics.return_window`, once a check confirms it."""
    task_returns: dict[str, Number] = Field(default_factory=dict)
    """Goals for some of `env.tasks`, by name. All must be met at once, with any `return_mean`."""
    win_rate: Annotated[Fraction | None, MayBeOff] = None
    """In self-play, stop at this fraction of wins against `self_play.opponents`, likewise."""
    check_episodes: Annotated[Whole, Field(le=100_000)] | None = None
    """New episodes in that check's first round. 0 skips the check. null is the window, and at most
    32 for a return; unless the run is reproducible, many actors then play up to triple that."""
    plateau_steps: Annotated[Count | None, MayBeOff] = None
    """Stop once the mean return hasn't risen in this many steps, nor in the run's second half.
    Self-play uses the rating, or the win rate if that is the goal."""

    @property
    def goal_key(self) -> str:
        """The key of the condition that means success."""
        return "return_mean" if self.win_rate is None else "win_rate"

    @property
    def goal(self) -> float | None:
        return self.return_mean if self.win_rate is None else self.win_rate

    @property
    def goals(self) -> dict[str, float]:
        """All that must be met for success, under `OVERALL` and the tasks' names."""
        overall = {} if self.goal is None else {OVERALL: self.goal}
        return overall | self.task_returns


class MetricsConfig(Section):
    """The settings of the metrics log."""

    return_window: Annotated[Count, Field(le=10**7)] = 100
    """Episodes averaged in `return_mean`."""
    every_seconds: Annotated[Number, Field(ge=MIN_LOG_SECONDS, le=int(MAX_SECONDS))] = 2.0
    """Time between metrics lines."""
    every_steps: Period = None
    """Also write a line at each multiple of this many steps. null writes a few before the first
    timed line, so that a short run has a curve."""
    tensorboard: bool = False
    """Also write TensorBoard files, except on object storage."""
    trackers: tuple[Annotated[Literal["wandb", "mlflow"], AnyCase], ...] = ()
    """Experiment trackers to log to: `wandb`, `mlflow` or both."""


def _changes_of_env(given: dict[str, Any]) -> dict[str, Any]:
    changes = nested(given)
    for key in changes:
        if key not in _EVALUATION_ENV_KEYS:
            raise ValueError(f"should change only {', '.join(_EVALUATION_ENV_KEYS)}, not {key!r}")
    return changes


class EvaluationConfig(Section):
    """Evaluation during training. When it is on, it decides which checkpoint is the best."""

    env: Annotated[dict[str, JsonValue], AfterValidator(_changes_of_env)] = Field(
        default_factory=dict
    )
    """Changes to the `env` section for evaluation, checks of the goal and `pronk eval`."""
    every_seconds: Limit = None
    """Time between evaluations. With no period, it is 5 if the run needs evaluations: for
    `evaluation.env`, `constraints` or an offline run."""
    every_steps: Period = None
    """Evaluate at each multiple of this many steps."""
    episodes: Annotated[Count, Field(le=100_000)] = 10
    """Episodes per evaluation."""
    max_episode_steps: Count = 100_000
    """An evaluation episode with more steps is cut off, with a warning."""
    deterministic: bool = False
    """Evaluate with the likeliest action instead of sampling."""
    timeout_seconds: Timeout = 3600.0
    """An evaluation that takes longer is dropped, with a warning."""

    @property
    def is_on(self) -> bool:
        return bool(self.every_seconds or self.every_steps)


class InitConfig(Section):
    """Where a new run's initial weights come from. A resumed run ignores this section."""

    run_dir: str | None = None
    """Another run to take the initial weights from. null starts from random weights."""
    checkpoint: str = "newest"
    """Which of that run's checkpoints to use: `newest`, `best` or a name."""


class CheckpointConfig(Section):
    """Checkpoints, which are also written at each new best score, on a signal and at the end."""

    every_seconds: Positive = 60.0
    """Time between checkpoints."""
    every_steps: Period = None
    """Also save one at each multiple of this many steps."""
    keep: Annotated[Count, Field(lt=2**63)] = 3
    """Recent checkpoints to keep, besides the best."""
    keep_every_seconds: Limit = 3600.0
    """The first checkpoint of each such period is also kept, permanently."""


def _sorted(limits: dict[str, float]) -> dict[str, float]:
    return dict(sorted(limits.items()))


def _section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Returns a section as it was given. Anything but a mapping is left for its own check."""
    section = settings.get(name)
    return section if isinstance(section, dict) else {}


class Config(Section):
    """The complete config of a run."""

    env: EnvConfig
    connectors: ConnectorsConfig = ConnectorsConfig()
    algo: Annotated[SerializeAsAny[AlgoConfig], BeforeValidator(by_name)] = BUILT_IN[DEFAULT]()
    model: ModelConfig = ModelConfig()
    actors: ActorsConfig = ActorsConfig()
    learner: LearnerConfig = LearnerConfig()
    self_play: SelfPlayConfig = SelfPlayConfig()
    stop: StopConfig = StopConfig()
    metrics: MetricsConfig = MetricsConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    init: InitConfig = InitConfig()
    dataset: DatasetConfig = DatasetConfig()
    constraints: Annotated[dict[str, Number], AfterValidator(_sorted)] = Field(default_factory=dict)
    """For some keys of `info`, a limit on the mean over episodes of their sum."""
    seed: Whole = 0
    """The root of all seeds."""
    reproducible: bool = False
    """Make the same seed and settings give the same weights, bit for bit, on one machine."""

    @property
    def has_env(self) -> bool:
        return self.env.id != NO_ENV

    @property
    def is_offline(self) -> bool:
        """Whether the run learns from logged steps alone."""
        return self.dataset.offline or self.algo.name == "bc" or not self.has_env

    @property
    def has_clients(self) -> bool:
        """Whether the environments are in clients, and not in the actors."""
        return self.env.id == REMOTE or self.actors.clients > 0

    @property
    def inference_rows(self) -> int:
        """How many observations an actor's policy takes at once."""
        if self.has_clients and self.actors.device == "cuda":
            return max(self.actors.envs_per_actor, _INFERENCE_ROWS_ON_A_GPU)
        return self.actors.envs_per_actor

    @property
    def first_actor_slot(self) -> int:
        """Slot 0 is for the evaluation environments, if only one actor at a time has any."""
        return int(self.evaluation.is_on and not self.evaluation.env)

    def first_env_indexes(self, slot: int) -> tuple[int, int]:
        """The first `env_index` of an actor's training environments, and of its evaluation ones."""
        count = self.actors.envs_per_actor
        if self.evaluation.env:  # Any actor may need such environments, to check the goal.
            return 2 * slot * count, (2 * slot + 1) * count
        return slot * count, 0

    @property
    def evaluation_env(self) -> EnvConfig:
        """The `env` section with the changes in `evaluation.env`."""
        if not self.evaluation.env:
            return self.env
        return EnvConfig.model_validate(
            merged(self.env.model_dump(mode="json"), self.evaluation.env)
        )

    @property
    def is_scored_by_evaluation(self) -> bool:
        """Whether evaluations, and not training episodes, are held against goals and plateaus."""
        return bool(self.evaluation.env or self.is_offline) and not self.self_play.enabled

    @property
    def most_busy_actors(self) -> int:
        """How many actors can hold credit at once under the bound on lag."""
        return (self.algo.most_lag + 1) * self.algo.batch_envs // self.actors.envs_per_actor

    def lag_for(self, chunks: int) -> int:
        """`algo.max_lag`, or else the lag at which `chunks` can be collected during an update."""
        if self.algo.max_lag is not None:
            return self.algo.max_lag
        lag = math.ceil(max(chunks, 1) * self.actors.envs_per_actor / self.algo.batch_envs)
        return min(lag, self.algo.most_lag)

    @property
    def check_episodes(self) -> int:
        """How many episodes check a goal that has been reached."""
        given, window = self.stop.check_episodes, self.metrics.return_window
        usual = window if self.self_play.enabled else min(window, _CHECK_EPISODES)
        return self.env.whole_rounds(usual if given is None else given)

    def evaluation_envs(self, episodes: int | None = None) -> int:
        """How many environments play `episodes`, or by default those of `evaluation.episodes`."""
        tasks = len(self.env.each_task())
        each = self.env.whole_rounds(episodes or self.evaluation.episodes) // tasks
        most = max(1, min(_MAX_EVALUATION_ENVS, self.actors.envs_per_actor) // tasks)
        return tasks * min(each, most)

    @model_validator(mode="before")
    @classmethod
    def _add_what_is_implied(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        env, evaluation = _section(given, "env"), _section(given, "evaluation")
        dataset = _section(given, "dataset")
        if dataset.get("path") and not (env.get("id") or env.get("tasks")):
            return merged(given, {"env.id": NO_ENV})
        costs = _section(given, "constraints")
        if costs and env:
            given = {**given, "env": {**env, "metrics": with_sums(env.get("metrics"), costs)}}
        periods = evaluation.get("every_seconds"), evaluation.get("every_steps")
        has_period = any(x not in (None, False, "off") for x in periods)
        is_offline = dataset.get("offline") or algorithm_name(given.get("algo")) == "bc"
        is_needed = costs or evaluation.get("env") or (is_offline and env.get("id") != NO_ENV)
        if is_needed and not has_period:
            given = merged(given, {"evaluation.every_seconds": _USUAL_EVALUATION_SECONDS})
        return given

    @model_validator(mode="after")
    def _check_tasks(self, info: ValidationInfo) -> Self:
        tasks = len(self.env.tasks)
        if tasks > self.actors.envs_per_actor and info.context != DRAFT:
            raise ValueError(
                f"every actor plays all {tasks} of env.tasks, so actors.envs_per_actor should be "
                f"at least {tasks}"
            )
        for name in self.stop.task_returns.keys() - {*self.env.task_names}:
            hint = suggest_or_list(name, self.env.task_names) if tasks > 1 else ""
            raise ValueError(f"stop.task_returns: {name!r} is not one of several env.tasks{hint}")
        return self

    @model_validator(mode="after")
    def _check_self_play(self) -> Self:
        if not self.self_play.enabled:
            if self.stop.win_rate is not None:
                raise ValueError("stop.win_rate needs opponents; set self_play.enabled=true")
        elif self.stop.return_mean is not None:
            raise ValueError(
                "in self-play the mean return is not a goal; set stop.return_mean=off, and use "
                "stop.win_rate or stop.plateau_steps"
            )
        elif self.reproducible:
            raise ValueError(
                "reproducible=true can't cover self-play, since timing decides which opponents are "
                "in the pool; set self_play.enabled=false"
            )
        return self

    @model_validator(mode="after")
    def _check_dataset(self, info: ValidationInfo) -> Self:
        if info.context != DRAFT or not self.dataset.path:
            check_dataset(self)
        return self

    @model_validator(mode="after")
    def _check_clients(self) -> Self:
        if self.has_clients:
            check_clients(self)
        return self

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if isinstance(self.algo, ReplayConfig) and self.algo.save_replay and self.learner.ranks > 1:
            raise ValueError(
                "algo.save_replay needs learner.ranks=1, since each rank holds a part of the "
                "replay buffer and only the leader writes checkpoints"
            )
        return self

    @model_validator(mode="after")
    def _check_reproducible(self) -> Self:
        if self.reproducible and self.learner.ranks > 1:
            raise ValueError(
                "reproducible=true needs learner.ranks=1, since timing decides which rank gets "
                "which actors"
            )
        return self

    @model_validator(mode="after")
    def _check_credit(self, info: ValidationInfo) -> Self:
        if info.context == DRAFT:
            return self
        # Credit must cover one more chunk even when the queue is just short of a batch.
        batch, chunk = self.algo.batch_envs, self.actors.envs_per_actor
        min_lag = math.ceil((chunk - math.gcd(batch, chunk)) / batch)
        if self.lag_for(1) < min_lag:
            raise ValueError(
                f"chunks of {chunk * self.algo.unroll_steps} steps (actors.envs_per_actor times "
                f"algo.unroll_steps) can't fill batches of {self.algo.batch_steps} within "
                f"a lag of {self.algo.most_lag}; raise algo.max_lag to {min_lag}, or make "
                "algo.batch_steps a multiple of the chunk"
            )
        return self
