"""The settings of R2D2."""

from typing import Literal

from pronk.algorithms.dqn_config import DqnConfig
from pronk.config.algo import PriorityExponent
from pronk.config.schedule import FractionSchedule
from pronk.config.section import Count


class R2d2Config(DqnConfig):
    """R2D2: DQN that replays whole unrolls, and so can train a recurrent core."""

    default_core = "lstm"

    name: str = "r2d2"
    unroll_steps: Count = 40
    """Steps per environment in a chunk, and in a replayed sequence."""
    batch_steps: Count = 640
    minibatch_steps: Count | None = 640
    """Steps sampled per update, a multiple of `unroll_steps`."""
    n_step: Count = 5
    priority_exponent: PriorityExponent = 0.9
    importance_exponent: FractionSchedule = 0.6
    hindsight: Literal[False] = False
    """Fixed, since a sequence's recurrent state depends on its goal."""
    burn_in: bool = True
    """Refresh a sequence's stored recurrent state by first running the unroll that precedes it."""

    def _multiples(self) -> list[tuple[str, str]]:
        return [*super()._multiples(), ("minibatch_steps", "unroll_steps")]
