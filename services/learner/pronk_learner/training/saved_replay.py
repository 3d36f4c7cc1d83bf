"""Moves the replay buffer into and out of checkpoints, if `algo.save_replay` is set."""

import logging
from collections.abc import Mapping
from typing import Any

from pronk.algorithms.interface import Algorithm
from pronk.algorithms.replay.algorithm import ReplayAlgorithm
from pronk.config.run import Config
from pronk.data.nesting import Parts, prefixed
from pronk.data.spaces import Array
from pronk.runs.checkpoint import Checkpoint, task_of

log = logging.getLogger(__name__)

_PREFIX = "replay."


def saved_replay(algorithm: Algorithm[Any]) -> Parts:
    """Returns a copy of the buffer's arrays, for a checkpoint's training state."""
    if isinstance(algorithm, ReplayAlgorithm) and algorithm.config.save_replay:
        return prefixed(_PREFIX, algorithm.replay.contents())
    return {}


def without_replay(training: Mapping[str, Array]) -> Parts:
    return {name: x for name, x in training.items() if not name.startswith(_PREFIX)}


def restore_replay(algorithm: Algorithm[Any], config: Config, resumed: Checkpoint) -> None:
    """Refills the buffer from `resumed`, unless other settings have made its steps wrong."""
    arrays = resumed.training.items()
    saved = {name.removeprefix(_PREFIX): x for name, x in arrays if name.startswith(_PREFIX)}
    if not (saved and isinstance(algorithm, ReplayAlgorithm)):
        return
    if _meaning(resumed.config) == _meaning(config) and algorithm.replay.fits(saved):
        algorithm.replay.restore(saved)
    else:
        log.warning(
            "the saved replay buffer is not used, because the environment's settings, "
            "learner.ranks, or algo's gamma, hindsight or unroll_steps have changed"
        )


def _meaning(config: Config) -> tuple[object, ...]:
    return task_of(config), config.algo.gamma, config.learner.ranks
