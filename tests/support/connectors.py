"""Connectors that misbehave."""

import numpy as np
import torch
from torch import distributed


def only_on_the_leader(config, spaces):
    def connector(batch):
        if distributed.get_rank():
            raise MemoryError("out of room")
        return batch

    return connector


class ThroughNumpy:
    def __init__(self, spaces):
        self.outputs = {"observation": spaces.observations["observation"]}

    def __call__(self, observations, context):
        return {"observation": torch.tensor(np.sort(observations["observation"].numpy()))}


class CountsCalls(ThroughNumpy):
    """Keeps its memory where tracing takes it for a constant."""

    calls = 0

    def __call__(self, observations, context):
        self.calls += 1
        return {"observation": observations["observation"] + self.calls}
