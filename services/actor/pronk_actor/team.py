"""An actor's team, which takes new weights and tells what a chunk needs to know."""

from collections.abc import Sequence

import safetensors.numpy

from pronk.acting.player import ActorPlayer, Record
from pronk.acting.team import Team, own_parts
from pronk.data.chunk import Shapes
from pronk.data.nesting import Parts, prefixed, unprefixed
from pronk.data.seats import weights_prefix
from pronk.data.spaces import Array, EnvSpaces


class ActorTeam(Team):
    players: Sequence[ActorPlayer]

    def __init__(self, players: Sequence[ActorPlayer], spaces: EnvSpaces, seats: int) -> None:
        super().__init__(players, spaces, seats)
        self.state_shapes, self.extra_shapes = Shapes.of_all(players)

    def load(self, weights: bytes) -> None:
        if len(self.players) == 1:
            self.players[0].load(weights)
            return
        loaded = safetensors.numpy.load(weights)
        for i, player in enumerate(self.players):
            player.load(safetensors.numpy.save(unprefixed(weights_prefix(i), loaded)))

    def write_record(self, rows: Array, record: Record) -> None:
        """Copies what the last `act` sampled into arrays [N, ...]."""
        for prefix, player, seats in self._among(self.players, rows):
            actions, log_probs, extras = player.record()
            record.log_probs[seats] = log_probs[0, seats]
            _copy(
                {name: x[0] for name, x in prefixed(prefix, actions).items()}, record.actions, seats
            )
            _copy({name: x[0] for name, x in extras.items()}, record.extras, seats)

    def write_inputs(self, rows: Array, inputs: Parts, core: Parts) -> None:
        """Copies what the last `see` gave the networks, and the state that goes with it."""
        for prefix, player, seats in self._among(self.players, rows):
            _copy(prefixed(prefix, player.inputs), inputs, seats)
            _copy(player.core, core, seats)

    def write_preview(self, rows: Array, finals: Parts, rewards: Array, inputs: Parts) -> None:
        """Copies the inputs that the final observations would give."""
        for prefix, player, seats in self._among(self.players, rows):
            seen = player.preview(own_parts(prefix, finals), rewards)
            _copy(prefixed(prefix, seen), inputs, seats)


def _copy(source: Parts, target: Parts, rows: Array) -> None:
    for name, x in source.items():
        target[name][rows] = x[rows]
