"""Checks a goal on the clients' next episodes."""

from collections.abc import Iterable, Sequence

from pronk.remote.moves import Move, RemoteEpisode
from pronk.v1 import policy_service_pb2 as pb
from pronk_actor.clients.shared_player import SharedPlayer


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
        self._scored: set[RemoteEpisode] = set()

    def is_over(self) -> bool:
        return len(self.returns) == self._wanted

    def respond(self, moves: Sequence[Move]) -> None:
        for move in moves:
            episode = move.episode
            if episode in self._scored and (not move.asks or episode.length >= self._most_steps):
                self._scored.remove(episode)
                self.returns.append(episode.total_reward)
            has_room = len(self.returns) + len(self._scored) < self._wanted
            if move.kind == pb.STEP_KIND_FIRST and has_room:
                self._scored.add(episode)
        for _ in self._player.act([move for move in moves if move.asks]):
            pass

    def abandon(self, episodes: Iterable[RemoteEpisode]) -> None:
        episodes = [*episodes]
        self._scored.difference_update(episodes)
        self._player.forget(episodes)
