"""What is observed of an environment in order to choose its recipe. It is saved with the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

CONCURRENT_ENVS = 16
"""How many environments an actor steps together if they wait rather than compute."""
SHORT_EPISODE_STEPS = 40
MOST_TRIAL_SECONDS = 2.0

Shared = Literal["nothing", "state", "threads"]
"""What an environment's copies in one process share. With `threads`, only calls at once collide."""


@dataclass(frozen=True, kw_only=True)
class Registration:
    """What is known of an environment before it is made."""

    is_atari: bool = False
    reward_threshold: float | None = None
    time_limit: int | None = None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What a few random steps showed. The defaults stand for a trial that was not played."""

    cpu_seconds: float = 0.0
    """The CPU time of a step."""
    wait_seconds: float = 0.0
    """The time in which a step waits, as it does for a simulator in another process."""
    is_sparse: bool = False
    """Whether the rewards stayed the same, at zero or less, while an action was held."""
    rewards_vary: bool = False
    """Whether any two rewards differed, apart from those that ended episodes."""
    terminates: bool = False
    """Whether an episode terminated, rather than being truncated."""
    has_no_setbacks: bool = False
    """Whether no episode ended, and no reward was negative."""
    is_short: bool = False
    """Whether the first episode ended within `SHORT_EPISODE_STEPS`, with rewards that varied.

    With a steady reward, a good policy would make it last much longer.
    """
    has_fine_steps: bool = False
    """Whether its images changed little in one step, compared with their change in eight."""
    steps_to_remember: int = 0
    """How far back lies what the observation hides, or 0 if the trial found nothing hidden."""
    can_relabel: bool = False
    """Whether it has goals, and a `compute_reward` that `algo.hindsight` can use."""
    is_zero_sum: bool = False
    """Whether it has several agents, and what one gains the others lose."""
    sides: Sequence[Sequence[str]] = ()
    """Such a game's agents, grouped by their partners. It is empty if none has a partner."""
    lookalikes: Sequence[str] = ()
    """Agents that always saw just what another agent of their policy saw."""


@dataclass(frozen=True, kw_only=True)
class Facts(Trial, Registration):
    """The registration and the trial, together with what the spaces show."""

    agents: int = 0
    """The number of agents in a PettingZoo environment, and 0 in any other."""
    shared: Shared = "nothing"
    has_one_discrete_action: bool = False
    has_box_actions: bool = False
    """Whether any part of the action is a Box."""
    box_action_size: int = 0
    """How many numbers those parts have."""
    has_bounded_actions: bool = False
    """Whether every part of the action is a Box with bounds."""
    has_critic_parts: bool = False
    """Whether only the critic sees some part of the observation."""
    has_images: bool = False
    image_step_bytes: int | None = None
    """The bytes of a step's observation after the connectors, if it still has a large image."""
    frame_parts: Sequence[str] = ()
    """The names of the policy's large images, if they are all single frames of one size."""
    frame_sides: Sequence[int] = ()
    """Their height and width."""
    table_shape: tuple[int, int] | None = None
    """The rows and columns of the observation, if it is one two-dimensional Box of floats."""
    grid_sides: Sequence[int] = ()
    """The heights and widths of the grids that a single policy sees."""
