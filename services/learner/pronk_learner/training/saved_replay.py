"""Moves the replay buffers into and out of the run directory, so that a resumed run has them."""

import json
import logging
from collections.abc import Iterable, Mapping

from pronk.algorithms.replay.buffer import Replay
from pronk.config.algo import ReplayConfig
from pronk.config.run import Config
from pronk.data.nesting import Parts, prefixed, unprefixed
from pronk.errors import PronkError
from pronk.runs.checkpoint import Checkpoint, DamagedError, incarnation_of, task_of
from pronk.runs.replay_files import ReplayFiles, SavedReplay

log = logging.getLogger(__name__)

Buffers = Mapping[str, Replay]

_PIECE_BYTES = 2**25


def is_replay_due(config: Config, *, is_last: bool) -> bool:
    """Whether the buffers are saved beside a checkpoint."""
    if not isinstance(config.algo, ReplayConfig) or config.learner.ranks > 1:
        return False
    return is_last if config.algo.save_replay is None else config.algo.save_replay


def save_replay(
    buffers: Buffers, config: Config, name: str, env_steps: int, files: ReplayFiles
) -> None:
    """Call it while nothing trains, and after the checkpoint `name`, which matters more."""
    pieces = (
        prefixed(prefix, piece)
        for prefix, buffer in buffers.items()
        for piece in buffer.pieces(_PIECE_BYTES)
    )
    saved = SavedReplay(name=name, env_steps=env_steps, meaning=_meaning(config), checksums=[])
    try:
        files.save(saved, pieces, incarnation_of(name))
    except PronkError as error:
        log.warning("the replay buffer was not saved: %s", error)


def restore_replay(
    buffers: Buffers, config: Config, resumed: Checkpoint, files: ReplayFiles
) -> None:
    """Refills the buffers, unless other settings have made their steps wrong."""
    if not buffers:
        return
    saved = files.newest()
    pieces: Iterable[Parts]
    if resumed.replay:
        meaning = _meaning(resumed.config)
        pieces = [dict(resumed.replay)]
    elif saved and saved.env_steps <= resumed.progress.env_steps:  # A rewind may be to before it.
        meaning = saved.meaning
        pieces = files.pieces(saved)
    else:
        return
    try:
        if meaning != _meaning(config) or not all(_restore(buffers, x) for x in pieces):
            log.warning(
                "the saved replay buffer is not used, because the environment's settings, "
                "learner.ranks, or algo's gamma, hindsight or unroll_steps have changed"
            )
    except DamagedError as error:
        log.warning("the rest of the saved replay buffer is not used: %s", error)


def _restore(buffers: Buffers, piece: Parts) -> bool:
    for prefix, buffer in buffers.items():
        if own := unprefixed(prefix, piece):
            if not buffer.fits(own):
                return False
            buffer.restore(own)
    return True


def _meaning(config: Config) -> str:
    return json.dumps([task_of(config), config.algo.gamma, config.learner.ranks])
