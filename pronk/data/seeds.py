"""Every seed in a run, derived from the config's `seed`."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import wrapt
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
    RECORDING = 7
    LOGGED_STEPS = 8


def derive_seeds(root: int, purpose: Purpose, *owner: int, count: int = 1) -> NDArray[np.int64]:
    """Hashes its arguments to `count` seeds of 31 bits, the largest that ALE accepts.

    `owner` holds the numbers that identify the user of the seeds, such as an actor. Unlike
    `root + owner`, hashing leaves no overlap between neighbouring owners or roots.
    """
    sequence = np.random.SeedSequence(root, spawn_key=(purpose, *owner))
    return sequence.generate_state(count).astype(np.int64) >> 1


class _TorchStream:
    """Torch's global generator. Until something imports torch, a seed stands for its state."""

    def __init__(self) -> None:
        self._pending: int | None = None
        self._is_hooked = False

    def get(self) -> Any:
        torch = sys.modules.get("torch")
        return torch.get_rng_state() if torch else self._pending

    def set(self, state: Any, *, on_gpus: bool = False) -> None:
        """Sets a state from `get`, or a seed."""
        torch = sys.modules.get("torch")
        if not torch:
            self._pending = state
            if not self._is_hooked:
                self._is_hooked = True
                wrapt.register_post_import_hook(self._on_import, "torch")
        elif isinstance(state, int):
            (torch if on_gpus else torch.default_generator).manual_seed(state)
        elif state is not None:
            torch.set_rng_state(state)

    def _on_import(self, torch: Any) -> None:
        self.set(self._pending, on_gpus=True)


_torch_stream = _TorchStream()


def seed_global_generators(root: int, *owner: int, on_gpus: bool = True) -> None:
    """Seeds the generators of `random`, NumPy and torch that users' code may draw from.

    It doesn't import torch, whose generator is seeded if anything imports it later.
    """
    seeds = derive_seeds(root, Purpose.GLOBAL_GENERATORS, *owner, count=3).tolist()
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    _torch_stream.set(seeds[2], on_gpus=on_gpus)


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
    return random.getstate(), np.random.get_state(legacy=False), _torch_stream.get()


def _set_global_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    _torch_stream.set(states[2])
