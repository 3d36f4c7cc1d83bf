"""A Connect Four player that looks one move ahead, as an opponent for `pronk eval`."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from pronk.data.spaces import Array


def one_move_ahead(observation: Mapping[str, Array], info: Mapping[str, Any]) -> int:
    """Wins if it can, or else blocks the other's win, or else makes a random legal move."""
    board, legal = observation["observation"], np.flatnonzero(observation["action_mask"]).tolist()
    free_rows = len(board) - 1 - board.any(axis=2).sum(axis=0)
    for player in (0, 1):
        if winning := [x for x in legal if _makes_four(board[..., player], free_rows[x], x)]:
            return int(random.choice(winning))
    return int(random.choice(legal))


def _makes_four(pieces: Array, row: int, column: int) -> bool:
    padded = np.pad(pieces, 3)
    padded[row + 3, column + 3], steps = 1, np.arange(-3, 4)
    lines = (
        padded[row + 3 + down * steps, column + 3 + right * steps]
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
    )
    return any(np.convolve(line, np.ones(4)).max() == 4 for line in lines)
