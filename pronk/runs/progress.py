"""How far a run has come: the part of a checkpoint that is neither config nor tensors."""

from collections.abc import Mapping
from statistics import fmean

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from pronk.config.live import Change

_OF_SCORES = "score", "task_", "checked_"


class Rating(BaseModel):
    """An estimate of a player's strength, on the Elo scale."""

    mean: FiniteFloat
    deviation: FiniteFloat


class Progress(BaseModel):
    """Counts over all of a run's incarnations. No count of steps includes dummy steps."""

    seconds: FiniteFloat = 0.0
    env_steps: NonNegativeInt = 0
    trained_steps: NonNegativeInt = 0
    queued_steps: NonNegativeInt = 0
    dropped_stale_steps: NonNegativeInt = 0
    dropped_restart_steps: NonNegativeInt = 0
    batches: NonNegativeInt = 0
    updates: NonNegativeInt = 0
    episodes: NonNegativeInt = 0
    outliers: NonNegativeInt = 0
    """Observations and rewards that the running statistics have left out."""
    recent_returns: list[FiniteFloat] = Field(default_factory=list)
    recent_lengths: list[int] = Field(default_factory=list)
    recent_info: dict[str, list[FiniteFloat | None]] = Field(default_factory=dict)
    recent_task_returns: dict[str, list[FiniteFloat]] = Field(default_factory=dict)
    """With several tasks, each one's own window, by its name."""
    recent_successes: dict[str, list[bool]] = Field(default_factory=dict)
    """Each task's latest `is_success` values, if there are any. A single task's name is empty."""
    recent_group_returns: dict[str, list[FiniteFloat]] = Field(default_factory=dict)
    """With several agents, each agent's and policy's own window, by its key in the logs."""
    recent_evaluation: dict[str, FiniteFloat] = Field(default_factory=dict)
    """The scores of the latest evaluation, in a run that is scored by those."""
    recent_wins: dict[str, list[bool]] = Field(default_factory=dict)
    """In self-play, whether each of the latest games against each fixed opponent was won."""
    ratings: dict[str, Rating] = Field(default_factory=dict)
    """In self-play, each opponent's rating, and under "" that of the policy that is trained."""
    pooled_env_steps: NonNegativeInt = 0
    """The step count at which the policy was last added to the pool of opponents."""
    score: FiniteFloat | None = None
    """The mean return, or in self-play the rating or win rate, for stopping and for the best
    checkpoint, once it is reliable."""
    score_range: tuple[FiniteFloat, FiniteFloat] | None = None
    """The lowest score so far, and the score after the latest notable gain."""
    gain_env_steps: NonNegativeInt = 0
    """The step count at that gain."""
    task_scores: dict[str, FiniteFloat] = Field(default_factory=dict)
    """With several tasks, each one's part of `score`."""
    task_score_ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = Field(default_factory=dict)
    task_units: dict[str, FiniteFloat] = Field(default_factory=dict)
    """How far each task's returns vary, over the run and between its latest episodes."""
    checked_failures: NonNegativeInt = 0
    """How many checks of the goal in a row have not confirmed it."""
    checked_lowest: dict[str, FiniteFloat] = Field(default_factory=dict)
    """The lowest returns in the checks and in the windows before them, overall and by task."""
    checked_return_mean: FiniteFloat | None = None
    """What the policy scored in the latest check of the goal, made at `checked_env_steps`."""
    checked_costs: dict[str, FiniteFloat] = Field(default_factory=dict)
    """The mean cost of each of the `constraints` in that check."""
    checked_env_steps: NonNegativeInt = 0
    changes: dict[str, Change] = Field(default_factory=dict)
    """The settings that were changed during the run, by dotted key."""
    stages: NonNegativeInt = 0
    """How many stages of the curriculum have begun."""
    rewinds: list[str] = Field(default_factory=list)
    """Each `--resume-from` that has been carried out."""
    lineage: dict[int, tuple[int, int]] = Field(default_factory=dict)
    """For each earlier incarnation, the last (steps, updates) that this checkpoint includes."""

    def without_returns(self) -> "Progress":
        dropped = "recent_", *_OF_SCORES
        return Progress(**{key: x for key, x in self if not key.startswith(dropped)})

    def forget_scores(self) -> None:
        for key, default in Progress():
            if key.startswith(_OF_SCORES):
                setattr(self, key, default)

    def balanced(self, task_scores: Mapping[str, float]) -> float:
        """Adds up the tasks' scores, each in its own unit, so that every task counts as much."""
        units = self.task_units
        return sum(x / units[name] for name, x in task_scores.items() if units.get(name))

    @property
    def return_mean(self) -> float | None:
        """The mean of the recent returns, or with several tasks the mean of their means."""
        windows = self.recent_task_returns.values() or [self.recent_returns]
        return fmean(map(fmean, windows)) if all(windows) else None

    @property
    def has_passed_check(self) -> bool:
        """Whether a check has confirmed the goal for the weights of this very step."""
        has_passed = self.checked_return_mean is not None and not self.checked_failures
        return has_passed and self.checked_env_steps == self.env_steps

    @property
    def plateau_steps(self) -> int:
        """The steps since the score last rose, or 0 if that was in the run's second half."""
        steps = self.env_steps - self.gain_env_steps
        return steps if self.score_range and steps >= self.gain_env_steps else 0


class EvaluationResult(BaseModel):
    """What a checkpoint scored when it was evaluated during training."""

    return_mean: FiniteFloat
    returns: list[FiniteFloat]
    task_return_means: dict[str, FiniteFloat] = Field(default_factory=dict)
    cut_episodes: NonNegativeInt = 0
    """How many of those returns are of episodes that were cut off before their end."""
    cost_means: dict[str, FiniteFloat] = Field(default_factory=dict)
    """The mean cost of each of the `constraints`."""
    is_within_limits: bool = True
    """Whether each of those is at least its standard error below its limit."""
