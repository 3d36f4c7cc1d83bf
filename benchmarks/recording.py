"""Real chunks, for benchmarks to replay."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from pronk.acting.torch_player import actors_player
from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.envs.games.seats import Games
from pronk.envs.making import make_envs
from pronk.v1.chunk_pb2 import Chunk
from pronk.wire.chunks import encode_chunk
from pronk_actor.rollout import Rollout, Seeds


class Recording(NamedTuple):
    spaces: Spaces
    chunks: list[Chunk]


def record(config: Config, chunks: int = 8) -> Recording:
    """Returns chunks as one actor makes them, with an untrained network."""
    envs = config.actors.envs_per_actor
    with closing(make_envs(config.env, envs)) as games:
        assert not isinstance(games, Games)
        seeds = Seeds(np.arange(envs), actions=0, number=1)
        observations, player = games.reset(seeds.envs), actors_player(config, games.spaces)
        rollout = Rollout(config, games, player, observations, seeds)
        made = [encode_chunk(*rollout.next_chunk()) for _ in range(chunks)]
    return Recording(player.spaces, made)
