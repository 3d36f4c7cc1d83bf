"""Real chunks, for benchmarks to replay."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.envs.making import make_envs
from pronk.v1.chunk_pb2 import Chunk
from pronk.wire.chunks import encode_chunk
from pronk_actor.rollout import Rollout


class Recording(NamedTuple):
    spaces: Spaces
    chunks: list[Chunk]


def record(config: Config, chunks: int = 8) -> Recording:
    """Returns chunks as one actor makes them, with an untrained network."""
    envs = config.actors.envs_per_actor
    with closing(make_envs(config.env, envs)) as games:
        rollout = Rollout(config, games, np.arange(envs), 0, 1)
        made = [encode_chunk(*rollout.next_chunk()) for _ in range(chunks)]
    return Recording(rollout.agent.spaces, made)
