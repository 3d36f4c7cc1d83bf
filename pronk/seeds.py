"""Every seed in a run, derived from the config's `seed`."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Purpose(IntEnum):
    """What a seed is for. No two purposes share a random stream."""

    INITIAL_WEIGHTS = 0
    ENVIRONMENTS = 1
    ACTIONS = 2
    EVALUATION = 3
    SHUFFLING = 4


def derive_seeds(root: int, purpose: Purpose, *owner: int, count: int = 1) -> NDArray[np.int64]:
    """Hashes its arguments to `count` seeds of 31 bits, the most that ALE takes.

    Unlike `root + owner`, this leaves no overlap between neighbouring owners or roots.
    """
    sequence = np.random.SeedSequence(root, spawn_key=(purpose, *owner))
    return sequence.generate_state(count).astype(np.int64) >> 1
