"""Checks a goal on the clients' next episodes."""

import time
from collections.abc import Iterable, Sequence

from pronk.remote.moves import Move, RemoteEpisode
from pronk.v1 import policy_service_pb2 as pb
from pronk_actor.clients.shared_player import SharedPlayer

_FEWEST_SILENT_SECONDS = 5.0
_SILENCE_IN_GAPS = 4
"""An episode is replaced once it is silent for this many times the longest gap between steps."""


class ClientCheck:
    """A `Responder` that scores the first episodes to begin. The first to end would be short ones.

    It answers all the others too, since their clients may wait for every action together.
    """

    def __init__(self, player: SharedPlayer, episodes: int, most_steps: int) -> None:
        """An episode is scored as it stands after `most_steps`."""
        self.returns: list[float] = []
        self._player = player
        self._wanted = episodes
        self._most_steps = most_steps
        self._scored: dict[RemoteEpisode, float] = {}
        """When each was last heard of."""
        self._longest_gap = 0.0

    def is_over(self) -> bool:
        return len(self.returns) == self._wanted

    def respond(self, moves: Sequence[Move]) -> None:
        now = time.monotonic()
        for move in moves:
            if move.episode in self._scored:
                self._follow(move, now)
        for move in moves:
            if move.kind == pb.STEP_KIND_FIRST and self._has_room(now):
                self._scored[move.episode] = now
        for _ in self._player.act([move for move in moves if move.asks]):
            pass

    def abandon(self, episodes: Iterable[RemoteEpisode]) -> None:
        episodes = [*episodes]
        for episode in episodes:
            self._scored.pop(episode, None)
        self._player.forget(episodes)

    def _follow(self, move: Move, now: float) -> None:
        episode = move.episode
        self._longest_gap = max(self._longest_gap, now - self._scored.pop(episode))
        if move.asks and episode.length < self._most_steps:
            self._scored[episode] = now
        else:
            self.returns.append(episode.total_reward)

    def _has_room(self, now: float) -> bool:
        limit = max(_FEWEST_SILENT_SECONDS, _SILENCE_IN_GAPS * self._longest_gap)
        self._scored = {episode: at for episode, at in self._scored.items() if now - at <= limit}
        return len(self.returns) + len(self._scored) < self._wanted
