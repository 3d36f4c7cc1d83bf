"""Where one rank is."""

from typing import NamedTuple


class RankAddress(NamedTuple):
    host: str
    """By which actors and the other ranks reach it."""
    local_rank: int = 0
    """Its number among its machine's ranks, which is also its GPU's."""
