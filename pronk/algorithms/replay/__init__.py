"""The prioritised replay buffer."""

from pronk.algorithms.replay.buffer import Replay

__all__ = ["Replay"]
