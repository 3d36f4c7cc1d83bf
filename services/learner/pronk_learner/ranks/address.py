"""The location of one rank."""

from typing import NamedTuple


class RankAddress(NamedTuple):
    host: str
    """The address at which actors and the other ranks reach this rank."""
    local_rank: int = 0
    """Its index among this machine's ranks, which is also the index of its GPU."""
