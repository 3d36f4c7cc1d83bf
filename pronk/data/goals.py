"""What a chunk holds for hindsight relabelling (Andrychowicz et al. 2017)."""

from gymnasium.spaces import Box, MultiBinary

from pronk.data.chunk import StateShapes
from pronk.data.spaces import Spaces
from pronk.errors import InputError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
"""The parts of a goal environment's observation."""

GOALS_PER_STEP = 4
GOAL_ROWS, GOAL_REWARDS = "pronk.goal_rows", "pronk.goal_rewards"
"""The extras [T, N, GOALS_PER_STEP] that give each step its substitute goals.

A goal is what the observation in that row of the same column has achieved, and comes with the
reward that the step would have earned for it. Row 0 means that the step has no substitute.
"""


def has_goals(spaces: Spaces) -> bool:
    """Whether what an observation has achieved can take the place of its goal."""
    achieved, desired = (spaces.observations.get(name) for name in (ACHIEVED, DESIRED))
    return (
        isinstance(achieved, Box | MultiBinary)
        and isinstance(desired, Box | MultiBinary)
        and achieved.shape == desired.shape
        and not {ACHIEVED, DESIRED} & {*spaces.stacked}
    )


def hindsight_shapes(spaces: Spaces) -> StateShapes:
    """Returns the shapes of the extras, or raises if the run can't relabel."""
    if not has_goals(spaces):
        raise InputError(
            f"algo.hindsight needs a Dict observation with the arrays {ACHIEVED!r} and "
            f"{DESIRED!r}, of one shape and not stacked, and this is {spaces.env.observation}"
        )
    if spaces.env.tasks > 1:
        raise InputError("algo.hindsight can't be used with env.tasks")
    return dict.fromkeys([GOAL_ROWS, GOAL_REWARDS], (GOALS_PER_STEP,))
