"""Every seed in a run, derived from the config's `seed`."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Purpose(IntEnum):
    """What a seed is for. No two purposes share a random stream."""

    INITIAL_WEIGHTS = 0
    ENVIRONMENTS = 1
    ACTIONS = 2
    EVALUATION = 3
    SHUFFLING = 4
    VALIDATION = 5
    """Evaluation during training. It must not choose `best` on the episodes of `pronk eval`."""
    GLOBAL_GENERATORS = 6


def derive_seeds(root: int, purpose: Purpose, *owner: int, count: int = 1) -> NDArray[np.int64]:
    """Hashes its arguments to `count` seeds of 31 bits, the largest that ALE accepts.

    `owner` holds the numbers that identify the user of the seeds, such as an actor. Unlike
    `root + owner`, hashing leaves no overlap between neighbouring owners or roots.
    """
    sequence = np.random.SeedSequence(root, spawn_key=(purpose, *owner))
    return sequence.generate_state(count).astype(np.int64) >> 1


def seed_global_generators(root: int, *owner: int, on_gpus: bool = True) -> None:
    """Seeds the generators of `random`, NumPy and torch that users' code may draw from."""
    import torch

    seeds = derive_seeds(root, Purpose.GLOBAL_GENERATORS, *owner, count=3).tolist()
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    (torch if on_gpus else torch.default_generator).manual_seed(seeds[2])


class GlobalStreams:
    """A private copy of the CPU state of the global generators of `random`, NumPy and torch."""

    def __init__(self) -> None:
        self._states = _global_states()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Swaps this state in for the `with` block. The next block continues where it ended."""
        outer = _global_states()
        _set_global_states(self._states)
        try:
            yield
        finally:
            self._states = _global_states()
            _set_global_states(outer)


def _global_states() -> tuple[Any, ...]:
    import torch

    return random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()


def _set_global_states(states: tuple[Any, ...]) -> None:
    import torch

    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])
